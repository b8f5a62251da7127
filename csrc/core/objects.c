#include "objects.h"

#include "structures.h"

bool leaf_contents_equal(PyObject *leaf, PyObject *value) {
    if (PyUnicode_CheckExact(leaf)) {
        Py_ssize_t length = PyUnicode_GET_LENGTH(leaf);
        size_t width = PyUnicode_KIND(leaf);
        return length == PyUnicode_GET_LENGTH(value) && width == PyUnicode_KIND(value) &&
               memcmp(PyUnicode_DATA(leaf), PyUnicode_DATA(value), (size_t)length * width) == 0;
    }
    if (PyLong_CheckExact(leaf)) {
        PyObject *equal = PyLong_Type.tp_richcompare(leaf, value, Py_EQ);
        Py_DECREF(equal);
        return equal == Py_True;
    }
    if (PyFloat_CheckExact(leaf)) {
        /* Bit for bit: 0.0 is not -0.0, and a NaN is itself. */
        union {
            double number;
            uint64_t bits;
        } left = {PyFloat_AS_DOUBLE(leaf)}, right = {PyFloat_AS_DOUBLE(value)};
        return left.bits == right.bits;
    }
    return PyBytes_Check(leaf) && PyBytes_GET_SIZE(leaf) == PyBytes_GET_SIZE(value) &&
           memcmp(PyBytes_AS_STRING(leaf), PyBytes_AS_STRING(value),
                  (size_t)PyBytes_GET_SIZE(leaf)) == 0;
}

bool has_plain_keys(PyObject *dict) {
    Py_ssize_t position = 0;
    PyObject *key;
    while (PyDict_Next(dict, &position, &key, NULL)) {
        if (!is_plain_key(key)) {
            return false;
        }
    }
    return true;
}

PyObject *copy_container(PyObject *container) {
    /* Before Python 3.12, allocating can run a finalizer, and the built-in copies do not expect
     * their original to change halfway. So the allocation comes first. */
    bool keyed = PyDict_Check(container);
    PyObject *copy = keyed ? PyDict_New() : PyList_New(0);
    if (copy != NULL &&
        (keyed ? PyDict_Update(copy, container) : PyList_SetSlice(copy, 0, 0, container)) < 0) {
        Py_CLEAR(copy);
    }
    return copy;
}

PyObject *flatten_object(Core *core, PyObject *value) {
    PyObject *parts = NULL;
    if (structure_flatten(core, value, &parts) != 0) {
        return parts;
    }
    parts = PyObject_CallOneArg(core->flatten, value);
    if (parts != NULL && !is_tagged_list(core, parts) && !PyUnicode_CheckExact(parts)) {
        Py_DECREF(parts);
        PyErr_SetString(PyExc_SystemError, "flatten() must return a str or a tagged list");
        return NULL;
    }
    return parts;
}

static PyObject *rebuild_tuple(PyObject *parts) {
    PyObject *tuple = PyTuple_New(PyList_GET_SIZE(parts) - 1);
    for (Py_ssize_t i = 0; tuple != NULL && i < PyTuple_GET_SIZE(tuple); i++) {
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(PyList_GET_ITEM(parts, i + 1)));
    }
    return tuple;
}

PyObject *rebuild_object(Core *core, PyObject *parts) {
    PyObject *tag = PyList_GET_ITEM(parts, 0), *value = NULL;
    if (tag_code(tag) == CODE_TUPLE && PyBytes_GET_SIZE(tag) == 1) {
        return rebuild_tuple(parts);
    }
    if (is_structure_code(tag_code(tag)) && structure_rebuild(core, parts, &value) != 0) {
        return value;
    }
    return PyObject_CallOneArg(core->rebuild, parts);
}

int check_raw_container(Core *core, PyObject *raw, int depth) {
    if (!PyList_CheckExact(raw) && !PyDict_CheckExact(raw)) {
        PyErr_SetString(core->corrupt_error, "a record holds a type tag in the wrong place");
        return -1;
    }
    if (depth >= MAX_DEPTH) {
        PyErr_SetString(core->corrupt_error, "a record is nested more than 500 deep");
        return -1;
    }
    return 0;
}
