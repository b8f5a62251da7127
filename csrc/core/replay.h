/* Rebuilds a thread's raw snapshot from its records. */
#ifndef YAAB_REPLAY_H
#define YAAB_REPLAY_H

#include "core.h"

/* Checks and applies `frames`, a list that starts with a full frame, or goes on from a copy of
 * `earlier` if that is not None. Calls `visit(step, raw)`, unless it is None, after each full
 * frame and delta. `earlier` and the result are each a yaab._layout.Replayed. */
PyObject *replay(Core *core, PyObject *thread_id, PyObject *frames, PyObject *visit,
                 PyObject *earlier);

/* A record's (step, time). Checks the frame, but decodes only the start of its body. */
PyObject *stamp_of(Core *core, PyObject *bytes);

#endif
