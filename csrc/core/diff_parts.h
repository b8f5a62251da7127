/* What the differ's files share: diff.c has lists, dicts and objects, diff_text.c has str and
 * bytes, and diff_set.c has the sets that have changed a little. */
#ifndef YAAB_DIFF_PARTS_H
#define YAAB_DIFF_PARTS_H

#include "diff.h"

/* The way to a container; the root's has depth 0 and no step. */
typedef struct Path {
    const struct Path *parent;
    PyObject *key; /* NULL in a list */
    Py_ssize_t index;
    int depth;
} Path;

/* Writes all of a SPLICE but what it adds. */
int begin_splice(Differ *differ, const Path *path, Py_ssize_t start, Py_ssize_t removed);

/* For a slot that is empty or holds a leaf. Only a long str or bytes can be patched. */
Patch patch_leaf(Differ *differ, PyObject **live, PyObject *value, const Path *path);

/* Where this gives up, it has changed nothing. */
Patch patch_set(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value, const Path *path);

#endif
