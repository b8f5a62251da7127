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
    LOOP_BARRED,     /* the placements that may not be called on this OS thread */
    LOOP_STOPPED,    /* a list, which is not empty once the run is to stop */
    LOOP_IS_ON_LOOP, /* whether an asyncio task is stepping the run */
    LOOP_UPDATE,     /* that of the node that was awaited, or False */
    LOOP_COUNT
};

/* Advances a Scope as far as it can. Returns (phase, value) as step.py describes them. After
 * AWAITING, the caller calls again with the node's update, and otherwise with False. */
PyObject *take_plain_steps(Core *core, PyObject *const *arguments, Py_ssize_t count);

/* Does what `call_node` of tasks.py does for a plain node. The arguments are the context variable
 * that says which attempt is running, that attempt, the node's function and the state. */
PyObject *call_plain(PyObject *const *arguments, Py_ssize_t count);

#endif
