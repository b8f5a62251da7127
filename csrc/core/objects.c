#include "objects.h"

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

PyObject *flatten_object(Core *core, PyObject *value) {
    PyObject *parts = PyObject_CallOneArg(core->flatten, value);
    if (parts != NULL && !is_tagged_list(core, parts)) {
        Py_DECREF(parts);
        PyErr_SetString(PyExc_SystemError, "flatten() must return a list that starts with a Tag");
        return NULL;
    }
    return parts;
}

PyObject *rebuild_object(Core *core, PyObject *parts) {
    if (tag_code(PyList_GET_ITEM(parts, 0)) == CODE_TUPLE &&
        PyBytes_GET_SIZE(PyList_GET_ITEM(parts, 0)) == 1) {
        PyObject *items = PyList_GetSlice(parts, 1, PY_SSIZE_T_MAX);
        if (items != NULL) {
            Py_SETREF(items, PyList_AsTuple(items));
        }
        return items;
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

static PyObject *materialize_list(Core *core, PyObject *raw, int depth) {
    PyObject *list = PyList_GetSlice(raw, 0, PY_SSIZE_T_MAX);
    if (list == NULL) {
        return NULL;
    }
    bool tagged = is_tagged_list(core, list);
    for (Py_ssize_t i = tagged; i < PyList_GET_SIZE(list); i++) {
        if (!is_leaf(PyList_GET_ITEM(list, i))) {
            PyObject *item = materialize(core, PyList_GET_ITEM(list, i), depth + 1);
            if (item == NULL || PyList_SetItem(list, i, item) < 0) {
                Py_DECREF(list);
                return NULL;
            }
        }
    }
    if (tagged) {
        Py_SETREF(list, rebuild_object(core, list));
    }
    return list;
}

static PyObject *materialize_dict(Core *core, PyObject *raw, int depth) {
    PyObject *dict = PyDict_Copy(raw);
    Py_ssize_t position = 0;
    PyObject *key, *value;
    while (dict != NULL && PyDict_Next(dict, &position, &key, &value)) {
        if (!is_leaf(value)) {
            PyObject *live = materialize(core, value, depth + 1);
            if (live == NULL || PyDict_SetItem(dict, key, live) < 0) {
                Py_CLEAR(dict);
            }
            Py_XDECREF(live);
        }
    }
    return dict;
}

PyObject *materialize(Core *core, PyObject *raw, int depth) {
    if (is_leaf(raw)) {
        return Py_NewRef(raw);
    }
    if (check_raw_container(core, raw, depth) < 0) {
        return NULL;
    }
    return PyList_CheckExact(raw) ? materialize_list(core, raw, depth)
                                  : materialize_dict(core, raw, depth);
}
