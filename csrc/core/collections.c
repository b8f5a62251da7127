#include "collections.h"

#include "watch.h"

enum { DEQUE_FIRST_ITEM = 2 };
enum { ARRAY_DTYPE = 1, ARRAY_SHAPE, ARRAY_DATA, ARRAY_PARTS };

static Py_ssize_t table_size(PyObject *set) {
    return (((PySetObject *)set)->mask + 1) * (Py_ssize_t)sizeof(setentry);
}

PyObject *table_of(PyObject *set) {
    return PyBytes_FromStringAndSize((const char *)((PySetObject *)set)->table, table_size(set));
}

bool has_table(PyObject *set, PyObject *table) {
    return PyBytes_GET_SIZE(table) == table_size(set) &&
           memcmp(PyBytes_AS_STRING(table), ((PySetObject *)set)->table, (size_t)table_size(set)) ==
               0;
}

/* The fields of a structured dtype can be renamed in place, so it proves nothing. */
static bool has_simple_dtype(const Shadow *shadow) {
    return shadow->count == ARRAY_PARTS && PyUnicode_CheckExact(shadow->values[ARRAY_DTYPE]) &&
           PyTuple_CheckExact(shadow->values[ARRAY_SHAPE]);
}

int collection_choose_proof(Core *core, Shadow *shadow, PyObject *live) {
    int code = tag_code(shadow->values[0]);
    PyObject *witness;
    if (is_mapping_code(code)) {
        if (!PyDict_Check(live) || (shadow->version = watch_dict(core, live)) == NULL) {
            return 0;
        }
        shadow->saved_version = *shadow->version;
    } else if (is_array_code(code) && (!PyBytes_CheckExact(shadow->values[shadow->count - 1]) ||
                                       (code == CODE_NUMPY_ARRAY && !has_simple_dtype(shadow)))) {
        return 0;
    }
    switch (code) {
    case CODE_PAIRS:
    case CODE_COUNTER:
        shadow->proof = PROOF_VERSION;
        return 0;
    case CODE_SET:
        witness = table_of(live);
        break;
    case CODE_DEFAULT_DICT:
        witness = PyObject_GetAttr(live, core->default_factory_name);
        break;
    case CODE_NUMPY_ARRAY:
        witness = PyObject_GetAttr(live, core->dtype_name);
        break;
    default:
        witness = Py_NewRef(Py_None);
    }
    if (witness == NULL) {
        return -1;
    }
    Py_XSETREF(shadow->witness, witness);
    shadow->proof = PROOF_CONTENTS;
    return 0;
}

typedef struct {
    PyObject *const *values;
    Py_ssize_t next, end, stride;
    PyObject *type;
} Expected;

/* Stops the traversal at the first surprise, or when nothing more is expected. */
static int expect(PyObject *referent, void *argument) {
    Expected *expected = argument;
    if (referent != expected->values[expected->next]) {
        return referent != expected->type;
    }
    expected->next += expected->stride;
    return expected->next >= expected->end;
}

/* The collector is shown a deque's items, and an OrderedDict's keys, first and in their order.
 * An iterator would look up each key. */
static bool same_order(const Shadow *shadow, PyObject *live, Py_ssize_t first, Py_ssize_t stride) {
    if (first + stride * PyObject_Size(live) != shadow->count) {
        return false;
    }
    Expected expected = {shadow->values, first, shadow->count, stride, (PyObject *)Py_TYPE(live)};
    if (expected.next < expected.end) {
        Py_TYPE(live)->tp_traverse(live, expect, &expected);
    }
    return expected.next >= expected.end;
}

static int has_attribute(PyObject *live, PyObject *name, PyObject *expected) {
    PyObject *attribute = PyObject_GetAttr(live, name);
    int same = attribute == NULL ? -1 : attribute == expected;
    Py_XDECREF(attribute);
    return same;
}

static bool has_shape(const Py_buffer *view, PyObject *shape) {
    bool same = view->ndim == PyTuple_GET_SIZE(shape);
    for (int i = 0; same && i < view->ndim; i++) {
        PyObject *length = PyTuple_GET_ITEM(shape, i);
        Py_ssize_t number;
        same = PyLong_CheckExact(length) && read_small_int(length, &number) &&
               number == view->shape[i];
    }
    return same;
}

/* `shape` is NULL for a bytearray. */
static bool same_data(PyObject *live, PyObject *shape, PyObject *data) {
    Py_buffer view;
    if (PyObject_GetBuffer(live, &view, PyBUF_C_CONTIGUOUS) < 0) {
        PyErr_Clear(); /* It was given other strides, and is flattened instead. */
        return false;
    }
    bool same = view.len == PyBytes_GET_SIZE(data) && (shape == NULL || has_shape(&view, shape)) &&
                memcmp(view.buf, PyBytes_AS_STRING(data), (size_t)view.len) == 0;
    PyBuffer_Release(&view);
    return same;
}

int collection_holds(const Core *core, const Shadow *shadow, PyObject *live) {
    int same;
    switch (tag_code(shadow->values[0])) {
    case CODE_SET:
        return PySet_GET_SIZE(live) == shadow->count - 1 && has_table(live, shadow->witness);
    case CODE_DEQUE:
        return same_order(shadow, live, DEQUE_FIRST_ITEM, 1);
    case CODE_ORDERED_DICT:
        return shadow_version_holds(shadow) && same_order(shadow, live, 1, 2);
    case CODE_DEFAULT_DICT:
        return shadow_version_holds(shadow)
                   ? has_attribute(live, core->default_factory_name, shadow->witness)
                   : 0;
    case CODE_BYTEARRAY:
        return same_data(live, NULL, shadow->values[shadow->count - 1]);
    default:
        same = has_attribute(live, core->dtype_name, shadow->witness);
        return same > 0 ? same_data(live, shadow->values[ARRAY_SHAPE], shadow->values[ARRAY_DATA])
                        : same;
    }
}

static int has_lost_a_member(const Shadow *shadow, PyObject *set) {
    int contains = 1;
    for (Py_ssize_t slot = 1; contains > 0 && slot < shadow->count; slot++) {
        contains = PySet_Contains(set, shadow->values[slot]);
    }
    return contains < 0 ? -1 : !contains;
}

int collection_differs(const Shadow *shadow, PyObject *live, PyObject *value) {
    int code = tag_code(shadow->values[0]);
    if (shadow->proof == PROOF_NONE || value != live || !is_collection_code(code)) {
        return 0;
    }
    if (code == CODE_SET) {
        return PySet_GET_SIZE(value) == shadow->count - 1 ? has_lost_a_member(shadow, value) : 1;
    }
    return shadow->count != (code == CODE_DEQUE ? DEQUE_FIRST_ITEM + PyObject_Size(value)
                                                : 1 + 2 * PyDict_GET_SIZE(value));
}

/* Returns 0 if the dict's size is no longer what `parts` was made for. */
static int put_entries(PyObject *parts, PyObject *dict) {
    if (PyList_GET_SIZE(parts) != 1 + 2 * PyDict_GET_SIZE(dict)) {
        return 0;
    }
    PyObject **part = list_items(parts) + 1, *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        *part++ = Py_NewRef(key);
        *part++ = Py_NewRef(value);
    }
    return 1;
}

static int put_items(const Core *core, PyObject *parts, PyObject *deque) {
    PyObject *most = PyObject_GetAttr(deque, core->maxlen_name);
    if (most == NULL) {
        return -1;
    }
    PyList_SET_ITEM(parts, 1, most);
    PyObject *same = PySequence_InPlaceConcat(parts, deque);
    Py_XDECREF(same);
    return same == NULL ? -1 : 1;
}

int collection_flatten(Core *core, const Shadow *shadow, PyObject *live, PyObject *value,
                       PyObject **parts) {
    int code = tag_code(shadow->values[0]);
    if (shadow->proof == PROOF_NONE || Py_TYPE(value) != Py_TYPE(live) ||
        !is_collection_code(code) || code == CODE_SET || code == CODE_ORDERED_DICT) {
        return 0;
    }
    int status = code == CODE_DEFAULT_DICT
                     ? has_attribute(value, core->default_factory_name, shadow->witness)
                     : 1;
    if (status <= 0) {
        return status;
    }
    *parts = PyList_New(code == CODE_DEQUE ? DEQUE_FIRST_ITEM : 1 + 2 * PyDict_GET_SIZE(value));
    if (*parts == NULL) {
        return -1;
    }
    PyList_SET_ITEM(*parts, 0, Py_NewRef(shadow->values[0]));
    status = code == CODE_DEQUE ? put_items(core, *parts, value) : put_entries(*parts, value);
    if (status <= 0) {
        Py_CLEAR(*parts);
    }
    return status;
}
