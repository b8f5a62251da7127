/* Takes the steps of lone plain nodes without going through Python. yaab/_run/step.py is its
 * reference, and takes over wherever a step turns out to be anything else. */
#ifndef YAAB_LOOP_H
#define YAAB_LOOP_H

#include "core.h"

/* The arguments. Four are the scope's own fields, which Python reads faster than C can. */
enum {
    LOOP_SCOPE,
    LOOP_HOOKS,
    LOOP_FRONTIER,
    LOOP_STEP,
    LOOP_LAST_STEP,
    LOOP_TURN_AT,
    LOOP_RESULT
};

/* Advances a Scope as far as it can. Returns (phase, value) as step.py describes them, or a node's
 * coroutine. The caller awaits that, and calls again with its result, which is otherwise left out.
 */
PyObject *take_plain_steps(Core *core, PyObject *const *arguments, Py_ssize_t count);

#endif
