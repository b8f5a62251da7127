/* Frames that hold a whole snapshot, for a writer who needs no shadow of it afterwards. */
#ifndef YAAB_WHOLE_H
#define YAAB_WHOLE_H

#include "frame.h"

PyObject *first_frame(Core *core, Heading heading, PyObject *snapshot);
PyObject *base_frame(Core *core, Heading heading, PyObject *raw, uint64_t name);

#endif
