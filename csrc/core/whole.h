/* Frames that hold a whole snapshot, for a writer who needs no shadow of it afterwards. */
#ifndef YAAB_WHOLE_H
#define YAAB_WHOLE_H

#include "frame.h"

PyObject *first_frame(Core *core, Heading heading, PyObject *snapshot);

/* A full frame, from a raw snapshot. */
PyObject *raw_frame(Core *core, FrameKind kind, uint64_t parent, Heading heading, PyObject *raw);

/* `is_ordered` says that the steps of the frames after it never fall. */
PyObject *base_frame(Core *core, uint64_t name, Heading heading, PyObject *raw, bool is_ordered);

#endif
