/* Copies that share no container with their original. `depth` counts the containers around it. */
#ifndef YAAB_COPY_H
#define YAAB_COPY_H

#include "core.h"

/* The live value of `raw`. */
PyObject *materialize(Core *core, PyObject *raw, int depth);

/* The same, for a `raw` that nobody else can see: its containers are reused. */
PyObject *materialize_in_place(Core *core, PyObject *raw, int depth);

/* A copy of `raw` that keeps its Tags. */
PyObject *copy_raw(Core *core, PyObject *raw, int depth);

/* A copy of a value made of leaves, lists and dicts with plain keys, which is both raw and live.
 * For any other value, or a huge one, NULL with no exception: the codec must judge it. */
PyObject *copy_if_plain(PyObject *value, int depth);

#endif
