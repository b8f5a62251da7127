#include "loop.h"

#include <time.h>

#include "tracker.h"

typedef enum { BEGUN, FOLDED, ROUTED, SAVED, AWAITING } Phase;

/* The items of the hooks. Those that a run has no use for are None. */
enum {
    HOOK_TRACKER,
    HOOK_REDUCERS,
    HOOK_CALL_NODE, /* for a node that takes more than a call with the state */
    HOOK_FOLD,      /* called with the scope, in place of the tracker's own fold */
    HOOK_OFFER,     /* called before a router, with the next item, the step and PLAIN_UNROUTED */
    HOOK_KEY,
    HOOK_APPEND, /* of a store in memory; steps are then saved from here, with the next five */
    HOOK_THREAD_ID,
    HOOK_JOURNAL,
    HOOK_RECORDER,
    HOOK_LEAVE,        /* called with the snapshot and "done", when the graph ends */
    HOOK_CLOSING,      /* the operations that drop the progress from the stored snapshot */
    HOOK_IS_WATCHED,   /* whether Python has to hear of each step */
    HOOK_OWNS_TASK,    /* whether its nodes stay in the asyncio task that steps the run */
    HOOK_STOPPED,      /* a list, which is not empty after `Run.stop` */
    HOOK_RUNNING,      /* the context variable that says which attempt is running */
    HOOK_FIRST_INDEX,  /* 0 */
    HOOK_FIRST_NUMBER, /* 1 */
    HOOK_COUNT,
};

/* The items of `Frontier.plain`. */
enum {
    PLAIN_ENTRIES,
    PLAIN_NODE,     /* None if the loop cannot take this superstep, and then so are the rest */
    PLAIN_FUNCTION, /* None if the node needs HOOK_CALL_NODE */
    PLAIN_ROUTER,
    PLAIN_ROUTES,
    PLAIN_UNROUTED,    /* None if the router cannot be slow, and so needs no offer */
    PLAIN_ONLY_AWAITS, /* the node has no policy, so a coroutine from it only has to be awaited */
    PLAIN_PLACEMENT,
    PLAIN_ROUTER_PLACEMENT,
    PLAIN_ONLY_COMPUTES, /* the node calls nothing, so it has no use for context variables */
    PLAIN_COUNT,
};

/* The items of an attempt, as yaab/_run/current.py describes them. */
enum {
    RUNNING_SCOPE,
    RUNNING_NODE,
    RUNNING_INDEX,
    RUNNING_NUMBER,
    RUNNING_CONTEXT,
    RUNNING_FRAME,
    RUNNING_STEP,
    RUNNING_FRONTIER,
    RUNNING_COUNT,
};

/* `publish` writes what has moved back into the scope and the journal. */
typedef struct {
    Core *core;
    PyObject *scope;   /* borrowed */
    PyObject *hooks;   /* borrowed */
    PyObject *stopped; /* borrowed */
    PyObject *frontier;
    PyObject *plain;
    PyObject *updates;      /* of the last fold, or NULL if they are published */
    PyObject *frame;        /* the last one appended, or NULL if it is published */
    PyObject *frame_number; /* its step, if there is one */
    long long barred;
    long long step;
    long long published_step;
    long long last_step;
    double turn_at;
    bool has_ended; /* as of `frame` */
    bool may_have_progress;
    bool may_start_coroutines;
} Loop;

static PyObject *hook(const Loop *loop, int which) { return PyTuple_GET_ITEM(loop->hooks, which); }

static double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static PyObject *plain(const Loop *loop, int which) { return PyTuple_GET_ITEM(loop->plain, which); }

static int read_count(PyObject *number, long long *count) {
    int overflow;
    *count = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow != 0) { /* max_supersteps may be any int */
        *count = LLONG_MAX;
    }
    return *count == -1 && PyErr_Occurred() ? -1 : 0;
}

static int set_count(PyObject *object, PyObject *name, long long count) {
    PyObject *number = PyLong_FromLongLong(count);
    int status = number == NULL ? -1 : PyObject_SetAttr(object, name, number);
    Py_XDECREF(number);
    return status;
}

static bool is_tuple_of(PyObject *object, Py_ssize_t size) {
    return PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == size;
}

static PyObject *plain_of(const Core *core, PyObject *frontier) {
    PyObject *found = PyObject_GetAttr(frontier, core->plain_name);
    if (found != NULL && !is_tuple_of(found, PLAIN_COUNT)) {
        PyErr_SetString(PyExc_TypeError, "the loop takes a Frontier");
        Py_CLEAR(found);
    }
    return found;
}

static int open_loop(Loop *loop, PyObject *const *arguments) {
    loop->scope = arguments[LOOP_SCOPE];
    loop->hooks = arguments[LOOP_HOOKS];
    if (!is_tuple_of(loop->hooks, HOOK_COUNT) || !is_tracker(hook(loop, HOOK_TRACKER)) ||
        !PyList_CheckExact(hook(loop, HOOK_STOPPED)) ||
        !PyList_CheckExact(arguments[LOOP_STOPPED])) {
        PyErr_SetString(PyExc_TypeError, "the hooks are not those of a native run");
        return -1;
    }
    loop->stopped = arguments[LOOP_STOPPED];
    loop->may_start_coroutines =
        arguments[LOOP_IS_ON_LOOP] == Py_True && hook(loop, HOOK_OWNS_TASK) == Py_True;
    loop->frontier = Py_NewRef(arguments[LOOP_FRONTIER]);
    if ((loop->plain = plain_of(loop->core, loop->frontier)) == NULL ||
        read_count(arguments[LOOP_BARRED], &loop->barred) < 0 ||
        read_count(arguments[LOOP_STEP], &loop->step) < 0 ||
        read_count(arguments[LOOP_LAST_STEP], &loop->last_step) < 0) {
        return -1;
    }
    loop->published_step = loop->step;
    loop->turn_at = PyFloat_AsDouble(arguments[LOOP_TURN_AT]);
    return loop->turn_at == -1 && PyErr_Occurred() ? -1 : 0;
}

static int publish(Loop *loop) {
    const Core *core = loop->core;
    PyObject *journal = hook(loop, HOOK_JOURNAL);
    if (loop->frame != NULL &&
        (PyObject_SetAttr(journal, core->last_frame_name, loop->frame) < 0 ||
         (loop->has_ended && PyObject_SetAttr(journal, core->status_name, core->done_name) < 0) ||
         PyObject_SetAttr(loop->scope, core->frontier_name, loop->frontier) < 0 ||
         PyObject_SetAttr(journal, core->step_name, loop->frame_number) < 0)) {
        return -1;
    }
    if ((loop->updates != NULL &&
         PyObject_SetAttr(loop->scope, core->updates_name, loop->updates) < 0) ||
        (loop->step != loop->published_step &&
         set_count(loop->scope, core->step_name, loop->step) < 0)) {
        return -1;
    }
    Py_CLEAR(loop->frame);
    Py_CLEAR(loop->updates);
    loop->published_step = loop->step;
    return 0;
}

static int fold_by_hook(Loop *loop) {
    PyObject *result =
        publish(loop) < 0 ? NULL : PyObject_CallOneArg(hook(loop, HOOK_FOLD), loop->scope);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

/* Calls `fn` in `variables`, where `variable` is first set to `value` unless it is NULL. */
static PyObject *call_in(PyObject *variables, PyObject *variable, PyObject *value, PyObject *fn,
                         PyObject *given) {
    if (PyContext_Enter(variables) < 0) {
        return NULL;
    }
    PyObject *token = variable == NULL ? Py_NewRef(Py_None) : PyContextVar_Set(variable, value);
    PyObject *result = token == NULL ? NULL : PyObject_CallOneArg(fn, given);
    Py_XDECREF(token);
    if (PyContext_Exit(variables) < 0) {
        Py_CLEAR(result);
    }
    return result;
}

/* A placement is a small int, so reading it cannot fail. */
static bool is_barred(const Loop *loop, int which) {
    return loop->barred != 0 && (PyLong_AsLongLong(plain(loop, which)) & loop->barred) != 0;
}

/* Takes over `value`, which is NULL after a failure. */
static PyObject *reached(Phase phase, PyObject *value) {
    PyObject *number = value == NULL ? NULL : PyLong_FromLong(phase);
    PyObject *pair = number == NULL ? NULL : PyTuple_Pack(2, number, value);
    Py_XDECREF(number);
    Py_XDECREF(value);
    return pair;
}

/* A call as an Attempt of tasks.py, for Python to deal with. Takes over `result`. */
static PyObject *called(PyObject *result, PyObject *running, PyObject *variables) {
    PyObject *error = result == NULL ? PyErr_GetRaisedException() : NULL;
    PyObject *call = PyTuple_Pack(4, result == NULL ? Py_None : result,
                                  error == NULL ? Py_None : error, running, variables);
    Py_XDECREF(result);
    Py_XDECREF(error);
    return call;
}

/* Takes over `update`. */
static int fold_update(Loop *loop, PyObject *update) {
    PyObject *updates = PyList_New(1);
    if (updates == NULL) {
        Py_DECREF(update);
        return -1;
    }
    PyList_SET_ITEM(updates, 0, update);
    Py_XSETREF(loop->updates, updates);
    int status = hook(loop, HOOK_FOLD) != Py_None
                     ? fold_by_hook(loop)
                     : tracker_fold(hook(loop, HOOK_TRACKER), hook(loop, HOOK_REDUCERS), updates);
    loop->step += status == 0;
    /* A node that was given a context may have kept it, which is refused by the step's number. */
    bool had_context = plain(loop, PLAIN_FUNCTION) == Py_None;
    return status == 0 && had_context ? publish(loop) : status;
}

static int offer(const Loop *loop) {
    PyObject *step = PyLong_FromLongLong(loop->step);
    PyObject *arguments[] = {hook(loop, HOOK_KEY), step, plain(loop, PLAIN_UNROUTED)};
    PyObject *result =
        step == NULL ? NULL : PyObject_Vectorcall(hook(loop, HOOK_OFFER), arguments, 3, NULL);
    Py_XDECREF(step);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

/* `variables` is None for a function that calls nothing. */
static PyObject *call_with_state(const Loop *loop, int which, PyObject *variables) {
    PyObject *state = tracker_state(hook(loop, HOOK_TRACKER)), *fn = plain(loop, which);
    if (state == NULL) {
        return NULL;
    }
    PyObject *result = variables == Py_None ? PyObject_CallOneArg(fn, state)
                                            : call_in(variables, NULL, NULL, fn, state);
    Py_DECREF(state);
    return result;
}

/* The next frontier, if that has been worked out before. If not, NULL with `*stop` set. */
static PyObject *route(Loop *loop, PyObject **stop) {
    PyObject *routes = plain(loop, PLAIN_ROUTES);
    if (plain(loop, PLAIN_ROUTER) == Py_None) {
        PyObject *following = PyDict_GetItemWithError(routes, Py_None);
        if (following == NULL && !PyErr_Occurred()) {
            *stop = reached(FOLDED, Py_NewRef(Py_None));
        }
        return Py_XNewRef(following);
    }
    if (is_barred(loop, PLAIN_ROUTER_PLACEMENT)) {
        *stop = reached(FOLDED, Py_NewRef(Py_None));
        return NULL;
    }
    if (hook(loop, HOOK_OFFER) != Py_None && plain(loop, PLAIN_UNROUTED) != Py_None &&
        offer(loop) < 0) {
        return NULL;
    }
    bool only_compares = plain(loop, PLAIN_UNROUTED) == Py_None;
    PyObject *variables = only_compares ? Py_NewRef(Py_None) : PyContext_CopyCurrent();
    if (variables == NULL) {
        return NULL;
    }
    PyObject *choice = call_with_state(loop, PLAIN_ROUTER, variables);
    PyObject *following = NULL;
    if (choice != NULL && PyUnicode_CheckExact(choice)) {
        following = Py_XNewRef(PyDict_GetItemWithError(routes, choice));
    }
    if (following == NULL) {
        if (PyErr_Occurred()) {
            Py_CLEAR(choice);
        }
        *stop = reached(FOLDED, called(choice, Py_None, variables));
    } else {
        Py_DECREF(choice);
    }
    Py_DECREF(variables);
    return following;
}

/* Makes the snapshot lead to these tasks. Returns 1 if there are none, so that the graph ends. */
static int schedule(const Loop *loop, PyObject *entries) {
    const Core *core = loop->core;
    PyObject *snapshot = tracker_snapshot(hook(loop, HOOK_TRACKER)), *left = NULL;
    int status = PyObject_SetItem(snapshot, core->frontier_name, entries);
    if (status == 0 && PyList_CheckExact(entries) && PyList_GET_SIZE(entries) == 0) {
        left =
            PyObject_CallFunctionObjArgs(hook(loop, HOOK_LEAVE), snapshot, core->done_name, NULL);
        status = left == NULL ? -1 : 1;
    }
    Py_XDECREF(left);
    Py_DECREF(snapshot);
    return status;
}

/* What the record has to start with, borrowed. `*has_progress` says if the recorder has any. */
static PyObject *closing(const Loop *loop, bool *has_progress) {
    const Core *core = loop->core;
    PyObject *progress = PyObject_GetAttr(hook(loop, HOOK_RECORDER), core->progress_name);
    *has_progress = progress != NULL && progress != Py_None;
    PyObject *is_stored = *has_progress ? PyObject_GetAttr(progress, core->is_stored_name) : NULL;
    PyObject *operations = is_stored == Py_True ? hook(loop, HOOK_CLOSING) : NULL;
    Py_XDECREF(is_stored);
    Py_XDECREF(progress);
    return operations;
}

static int save(Loop *loop, bool ends) {
    bool has_progress = false;
    PyObject *operations = loop->may_have_progress ? closing(loop, &has_progress) : NULL;
    if (loop->may_have_progress && PyErr_Occurred()) {
        return -1;
    }
    PyObject *step = PyLong_FromLongLong(loop->step), *accepted = NULL;
    PyObject *status = ends ? loop->core->done_name : loop->core->running_name;
    PyObject *frame =
        step == NULL ? NULL : tracker_record(hook(loop, HOOK_TRACKER), loop->step, operations);
    if (frame != NULL) {
        PyObject *arguments[] = {hook(loop, HOOK_THREAD_ID), frame, status, step};
        accepted = PyObject_Vectorcall(hook(loop, HOOK_APPEND), arguments, 4, NULL);
    }
    if (accepted == Py_True) {
        Py_XSETREF(loop->frame, Py_NewRef(frame));
        Py_XSETREF(loop->frame_number, Py_NewRef(step));
        loop->has_ended = ends;
        loop->may_have_progress = false;
        if (has_progress &&
            PyObject_SetAttr(hook(loop, HOOK_RECORDER), loop->core->progress_name, Py_None) < 0) {
            Py_CLEAR(accepted);
        }
    } else if (accepted != NULL) { /* The journal is refused as well, and raises. */
        Py_SETREF(accepted, publish(loop) < 0 ? NULL
                                              : PyObject_CallMethodObjArgs(
                                                    hook(loop, HOOK_JOURNAL), loop->core->add_name,
                                                    frame, status, step, NULL));
    }
    bool failed = accepted == NULL;
    Py_XDECREF(accepted);
    Py_XDECREF(frame);
    Py_XDECREF(step);
    return failed ? -1 : 0;
}

static bool is_update(PyObject *result) {
    return result != NULL && (result == Py_None || PyDict_CheckExact(result));
}

static PyObject *new_attempt(const Loop *loop) {
    bool has_frame = loop->frame != NULL;
    PyObject *items[RUNNING_COUNT] = {
        [RUNNING_SCOPE] = loop->scope,
        [RUNNING_NODE] = plain(loop, PLAIN_NODE),
        [RUNNING_INDEX] = hook(loop, HOOK_FIRST_INDEX),
        [RUNNING_NUMBER] = hook(loop, HOOK_FIRST_NUMBER),
        [RUNNING_CONTEXT] = Py_None,
        [RUNNING_FRAME] = has_frame ? loop->frame : Py_None,
        [RUNNING_STEP] = has_frame ? loop->frame_number : Py_None,
        [RUNNING_FRONTIER] = loop->frontier,
    };
    PyObject *running = PyList_New(RUNNING_COUNT);
    for (int at = 0; running != NULL && at < RUNNING_COUNT; at++) {
        PyList_SET_ITEM(running, at, Py_NewRef(items[at]));
    }
    return running;
}

/* The update, if that is all there is to the attempt `running`, which then ends. Else an Attempt.
 * Takes over `result`, which is NULL if the node raised. */
static PyObject *end_attempt(PyObject *result, PyObject *running, PyObject *variables) {
    if (is_update(result) && PyList_GET_SIZE(running) > RUNNING_CONTEXT &&
        PyList_GET_ITEM(running, RUNNING_CONTEXT) == Py_None) {
        PyList_SetItem(running, RUNNING_SCOPE, Py_NewRef(Py_None));
        return result;
    }
    return called(result, running, variables);
}

/* Runs a node's coroutine until it first waits, which many never do. Takes over `coroutine`.
 * Returns what end_attempt does, or else the value of the phase AWAITING, and sets `*phase`. */
static PyObject *start_coroutine(PyObject *coroutine, PyObject *running, PyObject *variables,
                                 Phase *phase) {
    PyObject *result = NULL;
    PySendResult outcome = PYGEN_ERROR;
    if (PyContext_Enter(variables) == 0) {
        outcome = PyIter_Send(coroutine, Py_None, &result);
        if (PyContext_Exit(variables) < 0) {
            Py_CLEAR(result);
        }
    }
    if (outcome == PYGEN_NEXT && result != NULL) {
        *phase = AWAITING;
        Py_SETREF(result, Py_BuildValue("(O(O)OO)", coroutine, result, running, variables));
    } else {
        result = end_attempt(result, running, variables);
    }
    Py_DECREF(coroutine);
    return result;
}

PyObject *call_plain(PyObject *const *arguments, Py_ssize_t count) {
    if (check_argument_count("call_plain", count, 4, 4) < 0) {
        return NULL;
    }
    if (!PyList_CheckExact(arguments[1])) {
        PyErr_SetString(PyExc_TypeError, "an attempt is a list");
        return NULL;
    }
    PyObject *running = arguments[1], *variables = PyContext_CopyCurrent();
    if (variables == NULL) {
        return NULL;
    }
    PyObject *result = call_in(variables, arguments[0], running, arguments[2], arguments[3]);
    PyObject *made = end_attempt(result, running, variables);
    Py_DECREF(variables);
    return made;
}

/* The update, or else the value of `*phase`. */
static PyObject *make_attempt(const Loop *loop, PyObject *running, PyObject *state, Phase *phase) {
    PyObject *variables = PyContext_CopyCurrent();
    if (variables == NULL) {
        return NULL;
    }
    PyObject *made =
        call_in(variables, hook(loop, HOOK_RUNNING), running, plain(loop, PLAIN_FUNCTION), state);
    bool only_awaits =
        made != NULL && PyCoro_CheckExact(made) && plain(loop, PLAIN_ONLY_AWAITS) == Py_True;
    if (only_awaits && loop->may_start_coroutines) {
        made = start_coroutine(made, running, variables, phase);
    } else {
        *phase = only_awaits ? AWAITING : BEGUN;
        made = end_attempt(made, running, variables);
    }
    Py_DECREF(variables);
    return made;
}

static PyObject *call_plain_node(Loop *loop, PyObject **stop) {
    PyObject *running = new_attempt(loop);
    PyObject *state = running == NULL ? NULL : tracker_state(hook(loop, HOOK_TRACKER));
    Phase phase = BEGUN;
    PyObject *made = state == NULL ? NULL : make_attempt(loop, running, state, &phase);
    if (!is_update(made) && state != NULL && PyList_GET_SIZE(running) == RUNNING_COUNT) {
        /* Making a context has published the frame, and the node may have added others since. */
        if (PyList_GET_ITEM(running, RUNNING_CONTEXT) != Py_None) {
            Py_CLEAR(loop->frame);
        }
        PyList_SetItem(running, RUNNING_FRAME, Py_NewRef(Py_None));
    }
    if (made != NULL && !is_update(made)) {
        *stop = reached(phase, made);
        made = NULL;
    }
    Py_XDECREF(state);
    Py_XDECREF(running);
    return made;
}

/* The node's update. If there is more to its task than that, NULL with `*stop` set. */
static PyObject *call_node(Loop *loop, PyObject **stop) {
    if (is_barred(loop, PLAIN_PLACEMENT) || PyList_GET_SIZE(loop->stopped) != 0 ||
        PyList_GET_SIZE(hook(loop, HOOK_STOPPED)) != 0) {
        *stop = reached(BEGUN, Py_NewRef(Py_None));
        return NULL;
    }
    if (plain(loop, PLAIN_ONLY_COMPUTES) == Py_True) {
        PyObject *computed = call_with_state(loop, PLAIN_FUNCTION, Py_None);
        if (is_update(computed)) {
            return computed;
        }
        *stop = reached(BEGUN, called(computed, Py_None, Py_None));
        return NULL;
    }
    if (plain(loop, PLAIN_FUNCTION) != Py_None) {
        return call_plain_node(loop, stop);
    }
    PyObject *result = NULL;
    loop->may_have_progress = true;
    if (publish(loop) == 0) {
        result = PyObject_CallFunction(hook(loop, HOOK_CALL_NODE), "OOi", loop->scope,
                                       plain(loop, PLAIN_NODE), 0);
    }
    if (is_update(result)) {
        return result;
    }
    *stop = reached(BEGUN, result);
    return NULL;
}

/* Takes over `following`. */
static int move_to(Loop *loop, PyObject *following) {
    PyObject *next = plain_of(loop->core, following);
    int ends = next == NULL ? -1 : schedule(loop, PyTuple_GET_ITEM(next, PLAIN_ENTRIES));
    if (ends < 0 || save(loop, ends) < 0) {
        Py_XDECREF(next);
        Py_DECREF(following);
        return -1;
    }
    Py_SETREF(loop->plain, next);
    Py_SETREF(loop->frontier, following);
    return 0;
}

/* Takes over `update`. Returns whether the step is saved. If not, `*stop` is NULL on failure. */
static bool finish_step(Loop *loop, PyObject *update, PyObject **stop) {
    PyObject *following = fold_update(loop, update) < 0 ? NULL : route(loop, stop);
    if (following == NULL) {
        return false;
    }
    if (hook(loop, HOOK_APPEND) == Py_None) {
        *stop = reached(ROUTED, following);
        return false;
    }
    if (following != loop->frontier) {
        return move_to(loop, following) == 0;
    }
    Py_DECREF(following);
    return save(loop, false) == 0;
}

static bool can_take_step(const Loop *loop) {
    return plain(loop, PLAIN_NODE) != Py_None && loop->step < loop->last_step;
}

static PyObject *take_steps(Loop *loop, PyObject *result) {
    if (!can_take_step(loop)) {
        return reached(BEGUN, Py_NewRef(Py_None));
    }
    if (result != NULL && !is_update(result)) {
        PyErr_SetString(PyExc_TypeError, "the loop takes a dict or None as an update");
        return NULL;
    }
    PyObject *stop = NULL;
    PyObject *update = result == NULL ? call_node(loop, &stop) : Py_NewRef(result);
    for (; update != NULL && finish_step(loop, update, &stop); update = call_node(loop, &stop)) {
        if (hook(loop, HOOK_IS_WATCHED) == Py_True || !can_take_step(loop) ||
            monotonic_seconds() > loop->turn_at) {
            return reached(SAVED, Py_NewRef(Py_None));
        }
    }
    return stop;
}

PyObject *take_plain_steps(Core *core, PyObject *const *arguments, Py_ssize_t count) {
    if (check_argument_count("take_plain_steps", count, LOOP_COUNT, LOOP_COUNT) < 0) {
        return NULL;
    }
    Loop loop = {.core = core, .may_have_progress = true};
    PyObject *stop = NULL;
    if (open_loop(&loop, arguments) == 0) {
        stop =
            take_steps(&loop, arguments[LOOP_UPDATE] == Py_False ? NULL : arguments[LOOP_UPDATE]);
        PyObject *error = stop == NULL ? PyErr_GetRaisedException() : NULL;
        if (publish(&loop) < 0) {
            Py_CLEAR(stop);
            Py_XDECREF(error);
        } else if (error != NULL) {
            PyErr_SetRaisedException(error);
        }
    }
    Py_XDECREF(loop.frontier);
    Py_XDECREF(loop.plain);
    Py_XDECREF(loop.updates);
    Py_XDECREF(loop.frame);
    Py_XDECREF(loop.frame_number);
    return stop;
}
