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
    CODE_FROZENSET = 3,
    CODE_NUMPY_SCALAR = 14,
    CODE_NAMED_TUPLE = 16,
    CODE_MAPPING_PROXY = 17,
    CODE_FIRST_MUTABLE = 32,
    CODE_PAIRS = 32,
    CODE_COUNTER = 33,
    CODE_SET = 34,
    CODE_DEQUE = 35,
    CODE_ORDERED_DICT = 36,
    CODE_BYTEARRAY = 37,
    CODE_NUMPY_ARRAY = 38,
    CODE_DATACLASS = 39,
    CODE_MODEL = 40,
    CODE_CUSTOM = 41,
    CODE_DEFAULT_DICT = 42,
    CODE_FIRST_TABLE = 43,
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

static inline bool is_structure_code(int code) {
    return code == CODE_DATACLASS || code == CODE_MODEL;
}

static inline bool is_tagged_list(const Core *core, PyObject *raw) {
    return PyList_CheckExact(raw) && PyList_GET_SIZE(raw) > 0 &&
           is_tag(core, PyList_GET_ITEM(raw, 0));
}

/* Of a compact ASCII string. */
static inline char *ascii_data(PyObject *text) { return (char *)((PyASCIIObject *)text + 1); }

/* Whether an int is of one digit, which can be read without a call. */
static inline bool read_small_int(PyObject *number, Py_ssize_t *value) {
    const PyLongObject *digits = (const PyLongObject *)number;
#if PY_VERSION_HEX < 0x030C0000
    bool small = Py_ABS(Py_SIZE(number)) <= 1;
    *value = small && Py_SIZE(number) != 0 ? Py_SIZE(number) * (Py_ssize_t)digits->ob_digit[0] : 0;
#else
    bool small = PyUnstable_Long_IsCompact(digits);
    *value = small ? PyUnstable_Long_CompactValue(digits) : 0;
#endif
    return small;
}

static inline PyObject **list_items(PyObject *list) { return ((PyListObject *)list)->ob_item; }

bool leaf_contents_equal(PyObject *leaf, PyObject *value);

/* Whether `value` would be stored exactly as `leaf`, which may also be a Tag. Runs no Python. */
static inline bool leaf_equal(PyObject *leaf, PyObject *value) {
    return leaf == value || (Py_TYPE(leaf) == Py_TYPE(value) && leaf_contents_equal(leaf, value));
}

bool has_plain_keys(PyObject *dict);

/* A new list: the Tag of `value`, then its parts. For a plain subclass of str, an exact str. May
 * run Python code. */
PyObject *flatten_object(Core *core, PyObject *value);

/* The inverse, from parts that are live values already, which it may keep. May run Python code. */
PyObject *rebuild_object(Core *core, PyObject *parts);

/* A shallow copy of an exact list or dict. */
PyObject *copy_container(PyObject *container);

/* Refuses a stored container at `depth`, or a Tag that heads no list. */
int check_raw_container(Core *core, PyObject *raw, int depth);

#endif
