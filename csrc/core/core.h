/* The state of the yaab._native module.
 *
 * Throughout this folder, NULL or -1 means failure with an exception set, object arguments are
 * borrowed, and returned objects are new references, unless a comment says otherwise. */
#ifndef YAAB_CORE_H
#define YAAB_CORE_H

#include "../compat.h"

enum { MAX_DEPTH = 500, STRING_CACHE_SIZE = 1024, TAG_CACHE_SIZE = 64, MODEL_SLOTS = 3 };

static inline int clamp_depth(Py_ssize_t depth) { return (int)Py_MIN(Py_MAX(depth, 0), MAX_DEPTH); }

/* X(field, module, name) */
#define CORE_IMPORTS(X)                                                                            \
    X(operator_add, "operator", "add")                                                             \
    X(operator_or, "operator", "or_")                                                              \
    X(serialization_error, ".exceptions", "SerializationError")                                    \
    X(corrupt_error, ".exceptions", "CorruptCheckpointError")                                      \
    X(tag_type, "._values", "Tag")                                                                 \
    X(overwrite_type, "._values", "Overwrite")                                                     \
    X(flatten, "._values", "flatten")                                                              \
    X(rebuild, "._values", "rebuild")                                                              \
    X(rank, "._values", "rank")                                                                    \
    X(locate, "._values", "locate")                                                                \
    X(catalog, "._values", "CATALOG")                                                              \
    X(model_slots, "._values", "MODEL_SLOTS")                                                      \
    X(add_numbers, "._values", "add_numbers")                                                      \
    X(too_repetitive, "._values", "too_repetitive")                                                \
    X(fold_error, "._values", "fold_error")                                                        \
    X(unknown_reducer, "._values", "unknown_reducer")

/* Interned strings: X(text) is the field `text##_name`. */
#define SNAPSHOT_NAMES(X) X(state) X(tasks) X(graph) X(frontier) X(arg)
#define OTHER_NAMES(X)                                                                             \
    X(value) X(path) X(last_value) X(append) X(add) X(bit_length) X(to_bytes) X(from_bytes)
#define COLLECTION_NAMES(X) X(copy) X(default_factory) X(dtype) X(maxlen) X(id) X(get)
#define CATALOG_NAMES(X) X(shapes) X(send) X(throw)
#define LOOP_NAMES(X) X(plain) X(updates) X(step) X(progress) X(is_stored) X(last_frame)
#define STATUS_NAMES(X) X(status) X(running) X(done)
#define CORE_NAMES(X)                                                                              \
    SNAPSHOT_NAMES(X)                                                                              \
    OTHER_NAMES(X) COLLECTION_NAMES(X) CATALOG_NAMES(X) LOOP_NAMES(X) STATUS_NAMES(X)

typedef struct {
#define DECLARE_IMPORT(field, module, name) PyObject *field;
    CORE_IMPORTS(DECLARE_IMPORT)
#undef DECLARE_IMPORT
#define DECLARE_NAME(text) PyObject *text##_name;
    CORE_NAMES(DECLARE_NAME)
#undef DECLARE_NAME
    PyObject *dict_attribute; /* "__dict__" */
    PyObject *getattribute;   /* "__getattribute__" */
    /* Short strings and Tags that were decoded lately, so that many values share them. */
    PyObject *strings[STRING_CACHE_SIZE];
    PyObject *tags[TAG_CACHE_SIZE];
    Py_ssize_t model_offsets[MODEL_SLOTS];
    size_t expected_size; /* of the next frame that outgrows a Buffer's own room */
    int dict_watcher;
} Core;

#endif
