/* Frames that hold a whole snapshot, for a writer who needs no shadow of it afterwards. */
#ifndef YAAB_WHOLE_H
#define YAAB_WHOLE_H

#include "frame.h"

PyObject *first_frame(Core *core, Heading heading, PyObject *snapshot);

/* A full frame or a base, from a raw snapshot. For a base, `parent` is its name. */
PyObject *raw_frame(Core *core, FrameKind kind, uint64_t parent, Heading heading, PyObject *raw);

#endif
