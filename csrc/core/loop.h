/* Takes the steps of lone plain nodes without going through Python. yaab/_run/step.py is its
 * reference, and takes over wherever a step turns out to be anything else. */
#ifndef YAAB_LOOP_H
#define YAAB_LOOP_H

#include "core.h"

/* Advances a Scope as far as it can. Returns (phase, value) as step.py describes them, or a node's
 * coroutine. The caller awaits that, and calls again with its `result`, which is otherwise NULL. */
PyObject *take_plain_steps(Core *core, PyObject *scope, PyObject *result);

#endif
