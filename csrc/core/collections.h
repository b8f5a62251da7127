/* Sets, deques, arrays and the mappings that are not plain dicts, where they are large: ways to
 * look at them that cost less than flattening in Python, which stays the definition of their parts.
 *
 * The members in the shadow of a collection are the very objects that the live one holds. */
#ifndef YAAB_COLLECTIONS_H
#define YAAB_COLLECTIONS_H

#include "shadow.h"

static inline bool is_mapping_code(int code) {
    return code == CODE_PAIRS || code == CODE_COUNTER || code == CODE_DEFAULT_DICT ||
           code == CODE_ORDERED_DICT;
}

static inline bool is_collection_code(int code) {
    return is_mapping_code(code) || code == CODE_SET || code == CODE_DEQUE;
}

static inline bool is_array_code(int code) {
    return code == CODE_BYTEARRAY || code == CODE_NUMPY_ARRAY;
}

/* Gives the shadow of a collection or an array its proof, if it can have one. */
int collection_choose_proof(Core *core, Shadow *shadow, PyObject *live);

/* Whether that proof shows `live` to have the same parts. Runs no Python. */
int collection_holds(const Core *core, const Shadow *shadow, PyObject *live);

/* Whether `value` is known, without flattening it, to have other parts than the slot. */
int collection_differs(const Shadow *shadow, PyObject *live, PyObject *value);

/* The parts of a mapping or a deque that is of the same kind as `live`, the slot's own. Returns 0
 * to leave `value` to Python. */
int collection_flatten(Core *core, const Shadow *shadow, PyObject *live, PyObject *value,
                       PyObject **parts);

/* A copy of a set's table, as bytes. It owns none of the members that it points at. */
PyObject *table_of(PyObject *set);

bool has_table(PyObject *set, PyObject *table);

#endif
