/* The kinds of value, and the way between live values and their raw form.
 *
 * A raw value is what a frame holds: leaves, lists, dicts keyed by str or int, and lists that start
 * with a Tag, which stand for everything else. */
#ifndef YAAB_OBJECTS_H
#define YAAB_OBJECTS_H

#include "core.h"

/* From yaab/_values/tags.py. */
enum {
    CODE_BIG_INT = 0,
    CODE_SURROGATE_STR = 1,
    CODE_TUPLE = 2,
    CODE_FIRST_MUTABLE = 32,
    CODE_PAIRS = 32,
    CODE_COUNTER = 33,
    CODE_SET = 34,
    CODE_DEQUE = 35,
};

static inline bool is_plain_key(PyObject *key) {
    return PyUnicode_CheckExact(key) || PyLong_CheckExact(key);
}

static inline bool is_leaf(PyObject *value) {
    return is_plain_key(value) || PyFloat_CheckExact(value) || value == Py_None ||
           PyBool_Check(value) || PyBytes_CheckExact(value);
}

static inline bool is_tag(const Core *core, PyObject *value) {
    return (PyObject *)Py_TYPE(value) == core->tag_type;
}

static inline int tag_code(PyObject *tag) { return (unsigned char)PyBytes_AS_STRING(tag)[0]; }

static inline bool is_tagged_list(const Core *core, PyObject *raw) {
    return PyList_CheckExact(raw) && PyList_GET_SIZE(raw) > 0 &&
           is_tag(core, PyList_GET_ITEM(raw, 0));
}

bool leaf_contents_equal(PyObject *leaf, PyObject *value);

/* Whether `value` would be stored exactly as `leaf`, which may also be a Tag. Runs no Python. */
static inline bool leaf_equal(PyObject *leaf, PyObject *value) {
    return leaf == value || (Py_TYPE(leaf) == Py_TYPE(value) && leaf_contents_equal(leaf, value));
}

bool has_plain_keys(PyObject *dict);

/* A new list: the Tag of `value`, then its parts. Runs Python code. */
PyObject *flatten_object(Core *core, PyObject *value);

/* The inverse, from parts that are live values already. Runs Python code. */
PyObject *rebuild_object(Core *core, PyObject *parts);

/* The live value of `raw`, sharing no container with it. `depth` counts containers around it. */
PyObject *materialize(Core *core, PyObject *raw, int depth);

/* Refuses a stored container at `depth`, or a Tag that heads no list. */
int check_raw_container(Core *core, PyObject *raw, int depth);

#endif
