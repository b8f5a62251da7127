#include "operation.h"

#include "encode.h"

static int encode_operation(Buffer *out, PyObject *operation, Operation most, Py_ssize_t depth);

static int not_an_operation(void) {
    PyErr_SetString(PyExc_ValueError, "an operation is a list of a code, a path and operands");
    return -1;
}

/* Encoding may run Python code, which cannot change a copy. */
static PyObject *copy_list(PyObject *list) {
    if (!PyList_CheckExact(list)) {
        not_an_operation();
        return NULL;
    }
    return copy_container(list);
}

static int encode_operations(Buffer *out, PyObject *list, Py_ssize_t depth) {
    PyObject *operations = copy_list(list);
    if (operations == NULL) {
        return -1;
    }
    int status = pack_array(out, (size_t)PyList_GET_SIZE(operations));
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(operations); i++) {
        status = encode_operation(out, PyList_GET_ITEM(operations, i), OP_SPLICE, depth);
    }
    Py_DECREF(operations);
    return status;
}

/* `depth` counts the containers around the one that the operation's path starts from. */
static int encode_operation(Buffer *out, PyObject *operation, Operation most, Py_ssize_t depth) {
    PyObject *items = copy_list(operation);
    if (items == NULL) {
        return -1;
    }
    Operation code = code_of(items);
    Py_ssize_t last = PyList_GET_SIZE(items) - 1;
    int status =
        code == OP_NONE || code > most ? not_an_operation() : pack_array(out, (size_t)last + 1);
    for (Py_ssize_t i = 0; status == 0 && i < last; i++) {
        status = encode_value(out, PyList_GET_ITEM(items, i), 0);
    }
    if (status == 0) {
        /* The last operand goes in at the end of the path. */
        depth += code == OP_SPLICE ? last - 3 : last - 1;
        PyObject *operand = PyList_GET_ITEM(items, last);
        status = code == OP_WITHIN ? encode_operations(out, operand, depth)
                                   : encode_value(out, operand, clamp_depth(depth));
    }
    Py_DECREF(items);
    return status;
}

PyObject *pack_operation(Core *core, PyObject *operation) {
    Buffer out;
    buffer_init(&out, core);
    PyObject *packed =
        encode_operation(&out, operation, OP_WITHIN, 0) < 0 ? NULL : buffer_take(&out);
    buffer_release(&out);
    return packed;
}
