#include "fold.h"

typedef enum { UNKNOWN = -1, LAST_VALUE, APPEND, ADD, FUNCTION } Reducer;

static Reducer classify(Core *core, PyObject *reducer) {
    PyObject *names[] = {
        [LAST_VALUE] = core->last_value_name, [APPEND] = core->append_name, [ADD] = core->add_name};
    for (Reducer known = LAST_VALUE; known <= ADD; known++) {
        if (reducer == names[known]) {
            return known;
        }
    }
    for (Reducer known = LAST_VALUE; PyUnicode_Check(reducer) && known <= ADD; known++) {
        if (PyUnicode_Compare(reducer, names[known]) == 0) {
            return known;
        }
    }
    if (PyCallable_Check(reducer)) {
        return FUNCTION;
    }
    PyObject *error = PyObject_CallOneArg(core->unknown_reducer, reducer);
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    return UNKNOWN;
}

static int extend(PyObject *list, PyObject *update) {
    if (!PyList_Check(update)) {
        return PyList_Append(list, update);
    }
    /* A subclass would be asked for its iterator. */
    PyObject *items =
        PyList_CheckExact(update) ? Py_NewRef(update) : PyList_GetSlice(update, 0, PY_SSIZE_T_MAX);
    int status = items == NULL ? -1 : PyList_SetSlice(list, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, items);
    Py_XDECREF(items);
    return status;
}

static PyObject *append(PyObject *current, PyObject *update) {
    PyObject *list = PyList_New(0);
    if (list != NULL &&
        ((current != Py_None && extend(list, current) < 0) || extend(list, update) < 0)) {
        Py_CLEAR(list);
    }
    return list;
}

static bool is_builtin_number(PyObject *value) {
    return PyLong_CheckExact(value) || PyFloat_CheckExact(value);
}

/* `current` is NULL if the key is not in the state. */
static PyObject *reduce(Core *core, Reducer kind, PyObject *reducer, PyObject *current,
                        PyObject *update) {
    if ((PyObject *)Py_TYPE(update) == core->overwrite_type) {
        return PyObject_GetAttr(update, core->value_name);
    }
    if (kind == LAST_VALUE || (kind == FUNCTION && current == NULL)) {
        return Py_NewRef(update);
    }
    if (current == NULL) {
        current = Py_None;
    }
    if (kind == APPEND) {
        return append(current, update);
    }
    if (kind == ADD && is_builtin_number(current) && is_builtin_number(update)) {
        return PyNumber_Add(current, update);
    }
    return PyObject_CallFunctionObjArgs(kind == ADD ? core->add_numbers : reducer, current, update,
                                        NULL);
}

PyObject *reduce_channel(Core *core, PyObject *reducer, PyObject *current, PyObject *update) {
    Reducer kind = classify(core, reducer);
    return kind == UNKNOWN ? NULL : reduce(core, kind, reducer, current, update);
}

/* Whether only the caller, the state and its shadow hold `value`, so that growing it in place
 * cannot be told from making a larger copy. */
static int is_private(const Fold *fold, PyObject *key, PyObject *value) {
    if (Py_REFCNT(value) > 3) {
        return 0;
    }
    if (Py_REFCNT(value) <= 2 || fold->saved == NULL) {
        return Py_REFCNT(value) == 2;
    }
    Py_ssize_t slot = shadow_find(fold->saved, key);
    return slot < 0 ? -1 : slot < fold->saved->count && fold->saved->values[slot] == value;
}

/* Whether the reducer would only make a copy of `current`, and put `update` into that. */
static bool only_extends(const Core *core, Reducer kind, PyObject *reducer, PyObject *current,
                         PyObject *update) {
    if (PyList_CheckExact(current)) {
        return kind == APPEND ? (PyObject *)Py_TYPE(update) != core->overwrite_type
                              : reducer == core->operator_add && PyList_CheckExact(update);
    }
    return reducer == core->operator_or && Py_TYPE(current) == Py_TYPE(update) &&
           (PyDict_CheckExact(current) || PySet_CheckExact(current));
}

static int grow(PyObject *current, PyObject *update) {
    if (PyList_CheckExact(current)) {
        return extend(current, update);
    }
    PyObject *same = PyNumber_InPlaceOr(current, update);
    Py_XDECREF(same);
    return same == NULL ? -1 : 0;
}

static void blame_update(Core *core, PyObject *key, Py_ssize_t index) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
        return;
    }
    PyObject *cause = PyErr_GetRaisedException();
    PyObject *error = PyObject_CallFunction(core->fold_error, "OOn", cause, key, index);
    Py_DECREF(cause);
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
}

static int fold_write(const Fold *fold, PyObject *key, PyObject *update, Py_ssize_t index) {
    Core *core = fold->core;
    PyObject *reducer = Py_XNewRef(PyDict_GetItemWithError(fold->reducers, key));
    if (reducer == NULL && PyErr_Occurred()) {
        return -1;
    }
    int status = -1;
    PyObject *current = NULL, *value = NULL;
    Reducer kind = reducer == NULL ? LAST_VALUE : classify(core, reducer);
    if (kind == UNKNOWN) {
        goto done;
    }
    if (kind != LAST_VALUE) {
        current = Py_XNewRef(PyDict_GetItemWithError(fold->state, key));
        if (current == NULL && PyErr_Occurred()) {
            goto done;
        }
        if (current != NULL && only_extends(core, kind, reducer, current, update)) {
            int private = is_private(fold, key, current);
            if (private != 0) {
                if (private > 0 && (status = grow(current, update)) < 0) {
                    blame_update(core, key, index);
                }
                goto done;
            }
        }
    }
    value = reduce(core, kind, reducer, current, update);
    if (value == NULL) {
        blame_update(core, key, index);
    } else if (PyDict_SetItem(fold->state, key, value) == 0) {
        status = fold->written == NULL ? 0 : PyList_Append(fold->written, key);
    }
done:
    Py_XDECREF(reducer);
    Py_XDECREF(current);
    Py_XDECREF(value);
    return status;
}

static int fold_update(const Fold *fold, PyObject *update, Py_ssize_t index) {
    if (!PyDict_Check(update)) {
        PyObject *name = PyType_GetName(Py_TYPE(update));
        if (name != NULL) {
            PyErr_Format(PyExc_TypeError, "an update is a dict or None, not %U", name);
            Py_DECREF(name);
        }
        return -1;
    }
    Py_ssize_t position = 0;
    PyObject *key, *value;
    int status = 0;
    while (status == 0 && PyDict_Next(update, &position, &key, &value)) {
        Py_INCREF(key);
        Py_INCREF(value);
        status = fold_write(fold, key, value, index);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return status;
}

int fold_updates(const Fold *fold, PyObject *updates) {
    if (!PyDict_Check(fold->reducers) || !PyList_Check(updates)) {
        PyErr_SetString(PyExc_TypeError, "a fold takes a dict of reducers and a list of updates");
        return -1;
    }
    int status = 0;
    for (Py_ssize_t index = 0; status == 0 && index < PyList_GET_SIZE(updates); index++) {
        PyObject *update = Py_NewRef(PyList_GET_ITEM(updates, index));
        status = update == Py_None ? 0 : fold_update(fold, update, index);
        Py_DECREF(update);
    }
    return status;
}
