/* Applies operations to a raw snapshot. */
#ifndef YAAB_APPLY_H
#define YAAB_APPLY_H

#include "operation.h"

typedef struct {
    Core *core;
    PyObject *raw;           /* owned */
    PyObject *put_off;       /* owned, or NULL: a list of operations on "tasks" */
    Py_ssize_t longest_path; /* of any operation so far, or a little more */
    size_t copying_cost;     /* of the splices of text so far */
} Applier;

/* Most of what is done to "tasks" is dropped with it when the superstep ends. So such an operation
 * is put off, and is neither applied nor checked unless it comes to matter. */
int apply_lazily(Applier *applier, PyObject *operation);

/* Applies what was put off. */
int catch_up(Applier *applier);

#endif
