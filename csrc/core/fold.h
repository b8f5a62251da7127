/* Applies a superstep's updates to the state, through the channels' reducers. */
#ifndef YAAB_FOLD_H
#define YAAB_FOLD_H

#include "shadow.h"

typedef struct {
    Core *core;
    PyObject *state;    /* a dict that nobody else can see */
    PyObject *reducers; /* a dict from key to reducer */
    Shadow *saved;      /* of the state, or NULL */
    PyObject *written;  /* a list that gets each key written, or NULL */
} Fold;

/* `updates` is a list of dicts and Nones. A failure leaves the state half updated. */
int fold_updates(const Fold *fold, PyObject *updates);

PyObject *reduce_channel(Core *core, PyObject *reducer, PyObject *current, PyObject *update);

#endif
