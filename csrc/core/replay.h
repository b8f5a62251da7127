/* Rebuilds a thread's raw snapshot from its records. */
#ifndef YAAB_REPLAY_H
#define YAAB_REPLAY_H

#include "core.h"

/* Checks and applies `frames`, a list that starts with a full frame. Calls `visit(step, raw)`,
 * unless it is None, after each record that is not a note.
 *
 * Returns (name of the last frame, step, time, raw snapshot, raw notes, cost, tagged). */
PyObject *replay(Core *core, PyObject *thread_id, PyObject *frames, PyObject *visit);

/* A record's (step, time). Checks the frame, but decodes only the start of its body. */
PyObject *stamp_of(Core *core, PyObject *bytes);

#endif
