/* Frames that hold a whole snapshot, for a writer who needs no shadow of it afterwards. */
#ifndef YAAB_WHOLE_H
#define YAAB_WHOLE_H

#include "core.h"

/* What a full frame holds in front of its snapshot. */
typedef struct {
    PyObject *thread_id;
    long long step;
    long long time;
} Heading;

PyObject *first_frame(Core *core, Heading heading, PyObject *snapshot);
PyObject *base_frame(Core *core, Heading heading, PyObject *raw, uint64_t name);

#endif
