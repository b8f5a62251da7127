/* The Tracker type: a thread's live snapshot, and the records that keep its store in step. */
#ifndef YAAB_TRACKER_H
#define YAAB_TRACKER_H

#include "core.h"

extern PyType_Spec tracker_spec;

/* The methods `fold` and `record`, for callers in C, who must know that `tracker` is a Tracker. */
int tracker_fold(PyObject *tracker, PyObject *reducers, PyObject *updates);

/* `time` and `operations` may be NULL. */
PyObject *tracker_record(PyObject *tracker, long long step, PyObject *time, PyObject *operations);

#endif
