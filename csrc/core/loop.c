#include "loop.h"

#include <time.h>

#include "tracker.h"

typedef enum { BEGUN, FOLDED, ROUTED, SAVED } Phase;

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
    HOOK_LEAVE,      /* called with the snapshot and "done", when the graph ends */
    HOOK_CLOSING,    /* the operations that drop the progress from the stored snapshot */
    HOOK_IS_WATCHED, /* whether Python has to hear of each step */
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
    PLAIN_COUNT,
};

/* `publish` writes what has moved back into the scope and the journal. */
typedef struct {
    Core *core;
    PyObject *scope; /* borrowed */
    PyObject *hooks; /* borrowed */
    PyObject *frontier;
    PyObject *plain;
    PyObject *updates; /* of the last fold, or NULL if they are published */
    PyObject *frame;   /* the last one appended, or NULL if it is published */
    long long step;
    long long published_step;
    long long frame_step;
    long long last_step;
    double turn_at;
    bool has_ended; /* as of `frame` */
    bool may_have_progress;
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
    if (!is_tuple_of(loop->hooks, HOOK_COUNT) || !is_tracker(hook(loop, HOOK_TRACKER))) {
        PyErr_SetString(PyExc_TypeError, "the hooks are not those of a native run");
        return -1;
    }
    loop->frontier = Py_NewRef(arguments[LOOP_FRONTIER]);
    if ((loop->plain = plain_of(loop->core, loop->frontier)) == NULL ||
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
         set_count(journal, core->step_name, loop->frame_step) < 0)) {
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

static PyObject *call_with_state(const Loop *loop, int which) {
    PyObject *state = tracker_state(hook(loop, HOOK_TRACKER));
    if (state == NULL) {
        return NULL;
    }
    PyObject *result = PyObject_CallOneArg(plain(loop, which), state);
    Py_DECREF(state);
    return result;
}

/* Takes over `value`, which is NULL after a failure. */
static PyObject *reached(Phase phase, PyObject *value) {
    PyObject *number = value == NULL ? NULL : PyLong_FromLong(phase);
    PyObject *pair = number == NULL ? NULL : PyTuple_Pack(2, number, value);
    Py_XDECREF(number);
    Py_XDECREF(value);
    return pair;
}

/* A call as (result, exception, no context), for Python to deal with. Takes over `result`. */
static PyObject *called(PyObject *result) {
    PyObject *error = result == NULL ? PyErr_GetRaisedException() : NULL;
    PyObject *call = PyTuple_Pack(3, result == NULL ? Py_None : result,
                                  error == NULL ? Py_None : error, Py_None);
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
    if (hook(loop, HOOK_OFFER) != Py_None && plain(loop, PLAIN_UNROUTED) != Py_None &&
        offer(loop) < 0) {
        return NULL;
    }
    PyObject *choice = call_with_state(loop, PLAIN_ROUTER), *following = NULL;
    if (choice != NULL && PyUnicode_CheckExact(choice)) {
        following = PyDict_GetItemWithError(routes, choice);
    }
    if (following == NULL) {
        if (PyErr_Occurred()) {
            Py_CLEAR(choice);
        }
        *stop = reached(FOLDED, called(choice));
        return NULL;
    }
    Py_INCREF(following);
    Py_DECREF(choice);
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
        loop->frame_step = loop->step;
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

/* The node's update. If there is more to its task than that, NULL with `*stop` set. */
static PyObject *call_node(Loop *loop, PyObject **stop) {
    PyObject *result = NULL;
    if (plain(loop, PLAIN_FUNCTION) == Py_None) {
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
    result = call_with_state(loop, PLAIN_FUNCTION);
    if (is_update(result)) {
        return result;
    }
    bool only_awaits =
        result != NULL && PyCoro_CheckExact(result) && plain(loop, PLAIN_ONLY_AWAITS) == Py_True;
    *stop = only_awaits ? result : reached(BEGUN, called(result));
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
        return reached(BEGUN, called(Py_NewRef(result)));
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
    if (check_argument_count("take_plain_steps", count, LOOP_RESULT, LOOP_RESULT + 1) < 0) {
        return NULL;
    }
    Loop loop = {.core = core, .may_have_progress = true};
    PyObject *stop = NULL;
    if (open_loop(&loop, arguments) == 0) {
        stop = take_steps(&loop, count > LOOP_RESULT ? arguments[LOOP_RESULT] : NULL);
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
    return stop;
}
