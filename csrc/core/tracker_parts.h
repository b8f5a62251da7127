/* What the Tracker's two files share: tracker.c folds and saves, and tracker_reading.c gives what
 * was saved. Each function that returns an object returns a new reference. */
#ifndef YAAB_TRACKER_PARTS_H
#define YAAB_TRACKER_PARTS_H

#include "core.h"
#include "diff.h"

/* A fold changes only live values. Saving changes the shadow too. */
typedef enum { IDLE, FOLDING, SAVING } Activity;

typedef struct {
    PyObject_HEAD
    Core *core;
    PyObject *thread_id;
    PyObject *snapshot; /* what the next record will hold */
    PyObject *live;     /* with `shadow`, the slot of what the last one held; both may be NULL */
    Shadow *shadow;
    Written written;
    unsigned long long head;
    size_t cost; /* of loading the chain since the last full frame */
    int depth;   /* the containers around the snapshot in the stored one */
    /* Python code can run in the middle of a walk, and with it other threads. */
    int readers;
    Activity activity;
} Tracker;

static inline int refuse_if(bool is_refused, const char *reason) {
    if (is_refused) {
        PyErr_SetString(PyExc_RuntimeError, reason);
        return -1;
    }
    return 0;
}

static inline int check_free(const Tracker *self, bool to_write) {
    return refuse_if(self->activity != IDLE || (to_write && self->readers > 0),
                     "the tracker is in use");
}

/* For what needs no live value, and so may be called in the middle of a fold or a comparison. */
static inline int check_not_saving(const Tracker *self) {
    return refuse_if(self->activity == SAVING, "the tracker is in use");
}

static inline int check_saved(const Tracker *self) {
    return refuse_if(self->shadow == NULL, "nothing has been saved");
}

PyObject *live_state(const Tracker *self);

/* The slot of the saved state, borrowed. `*live` is NULL if there is none. */
int saved_state(const Tracker *self, PyObject **live, Shadow **shadow);

/* The methods of these names. */
PyObject *tracker_raw(Tracker *self, PyObject *const *path, Py_ssize_t length);
PyObject *tracker_changed(Tracker *self, PyObject *const *skipped, Py_ssize_t count);
PyObject *tracker_bulk(Tracker *self, PyObject *ignored);
PyObject *tracker_saved(Tracker *self, PyObject *ignored);
PyObject *tracker_before_changes(Tracker *self, PyObject *args);

#endif
