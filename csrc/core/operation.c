#include "operation.h"

#include "../layout.h"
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

PyObject *read_operations(PyObject *given) {
    PyObject *operations = PySequence_List(given);
    for (Py_ssize_t i = 0; operations != NULL && i < PyList_GET_SIZE(operations); i++) {
        if (!PyBytes_CheckExact(PyList_GET_ITEM(operations, i))) {
            PyErr_SetString(PyExc_TypeError, "a packed operation is bytes");
            Py_CLEAR(operations);
        }
    }
    return operations;
}

/* How `Tracker.changes` starts a WITHIN that has no path: two items, its code, and a wide array. */
static const char AT_THE_ROOT[] = {(char)0x92, OP_WITHIN, (char)0xdd};
enum { ROOT_LENGTH_SIZE = 4, ROOT_HEADER_SIZE = sizeof AT_THE_ROOT + ROOT_LENGTH_SIZE };

int write_operations(Buffer *out, PyObject *operations, size_t *count) {
    for (Py_ssize_t i = 0; operations != NULL && i < PyList_GET_SIZE(operations); i++) {
        const char *packed = PyBytes_AS_STRING(PyList_GET_ITEM(operations, i));
        size_t size = (size_t)PyBytes_GET_SIZE(PyList_GET_ITEM(operations, i));
        if (size >= ROOT_HEADER_SIZE && memcmp(packed, AT_THE_ROOT, sizeof AT_THE_ROOT) == 0) {
            *count += load_big_endian(packed + sizeof AT_THE_ROOT, ROOT_LENGTH_SIZE);
            packed += ROOT_HEADER_SIZE;
            size -= ROOT_HEADER_SIZE;
        } else {
            *count += size > 0;
        }
        if (buffer_append(out, packed, size) < 0) {
            return -1;
        }
    }
    return 0;
}
