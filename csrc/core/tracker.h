/* The Tracker type: a thread's live snapshot, and the records that keep its store in step. */
#ifndef YAAB_TRACKER_H
#define YAAB_TRACKER_H

#include "core.h"

extern PyType_Spec tracker_spec;

bool is_tracker(PyObject *object);

/* The members of those names, for callers in C, who must know that `tracker` is a Tracker. */
PyObject *tracker_snapshot(PyObject *tracker);
PyObject *tracker_state(PyObject *tracker);
int tracker_fold(PyObject *tracker, PyObject *reducers, PyObject *updates);

/* `operations` may be NULL. */
PyObject *tracker_record(PyObject *tracker, long long step, PyObject *operations);

#endif
