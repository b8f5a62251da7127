/* The operations that deltas are made of; see docs/format.md. */
#ifndef YAAB_OPERATION_H
#define YAAB_OPERATION_H

#include "buffer.h"
#include "objects.h"

typedef enum { OP_NONE = -1, OP_SET, OP_DROP, OP_SPLICE, OP_SHARE, OP_WITHIN } Operation;

/* `number` if it is an int from 0 to `most`; otherwise -1, with no exception. */
static inline Py_ssize_t number_up_to(PyObject *number, Py_ssize_t most) {
    Py_ssize_t value;
    /* No record has room for a list whose length takes a second digit. */
    bool small = PyLong_CheckExact(number) && read_small_int(number, &value);
    return small && value >= 0 && value <= most ? value : -1;
}

/* OP_NONE, with no exception, unless this is a list of a known code and enough operands. */
static inline Operation code_of(PyObject *operation) {
    static const Py_ssize_t operand_counts[] = {
        [OP_SET] = 2, [OP_DROP] = 1, [OP_SPLICE] = 3, [OP_SHARE] = 3, [OP_WITHIN] = 1};
    Py_ssize_t size = PyList_CheckExact(operation) ? PyList_GET_SIZE(operation) : 0;
    Py_ssize_t code = size > 0 ? number_up_to(PyList_GET_ITEM(operation, 0), OP_WITHIN) : -1;
    return code < 0 || size <= operand_counts[code] ? OP_NONE : (Operation)code;
}

/* Encodes an operation that holds live values. Refuses one that would nest a snapshot too deep. */
PyObject *pack_operation(Core *core, PyObject *operation);

/* The packed operations that a caller gave, as a new list of bytes. */
PyObject *read_operations(PyObject *operations);

/* Appends such a list, which may be NULL, and adds to `*count`. The changes of a whole snapshot go
 * in as the operations that they hold, since a reader cannot tell what a WITHIN there touches. */
int write_operations(Buffer *out, PyObject *operations, size_t *count);

#endif
