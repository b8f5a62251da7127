#include "loop.h"

#include <time.h>

#include "tracker.h"

typedef enum { BEGUN, FOLDED, ROUTED, SAVED } Phase;

/* The items of `Scope.native_hooks`. Those that a run has no use for are None. */
enum {
    HOOK_TRACKER,
    HOOK_REDUCERS,
    HOOK_CALL_NODE,  /* for a node that takes more than a call with the state */
    HOOK_FOLD,       /* called with the scope, in place of the tracker's own fold */
    HOOK_OFFER,      /* called with the scope, before a router */
    HOOK_RECORDER,   /* if its journal is in memory; steps are then saved from here */
    HOOK_LEAVE,      /* called with the snapshot and "done", when the graph ends */
    HOOK_CLOSING,    /* the operations that drop the progress from the stored snapshot */
    HOOK_IS_WATCHED, /* whether Python has to hear of each step */
    HOOK_COUNT,
};

/* The items of `Frontier.plain`. The function is None if the node needs HOOK_CALL_NODE. The last
 * says that the node has no policy, so that a coroutine from it only has to be awaited. */
enum { PLAIN_NODE, PLAIN_FUNCTION, PLAIN_ROUTER, PLAIN_ROUTES, PLAIN_ONLY_AWAITS, PLAIN_COUNT };

/* It owns its objects, but for the scope. `publish` writes what has moved back into that. */
typedef struct {
    Core *core;
    PyObject *scope;
    PyObject *hooks;
    PyObject *frontier;
    PyObject *plain;
    PyObject *updates; /* of the last fold, or NULL */
    PyObject *frame;   /* the last one appended, or NULL */
    /* These three are NULL until the first save. */
    PyObject *journal;
    PyObject *append;
    PyObject *thread_id;
    long long step;
    long long frame_step;
    PyObject *frame_status; /* borrowed from `core` */
    long long last_step;
    double turn_at;
    bool has_ended;
    bool may_have_progress;
} Loop;

static PyObject *hook(const Loop *loop, int which) { return PyTuple_GET_ITEM(loop->hooks, which); }

static double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int get_count(PyObject *object, PyObject *name, long long *count) {
    PyObject *number = PyObject_GetAttr(object, name);
    if (number == NULL) {
        return -1;
    }
    int overflow;
    *count = PyLong_AsLongLongAndOverflow(number, &overflow);
    Py_DECREF(number);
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

/* Takes over `frontier`. */
static int move_to(Loop *loop, PyObject *frontier) {
    Py_XSETREF(loop->frontier, frontier);
    Py_XSETREF(loop->plain, PyObject_GetAttr(frontier, loop->core->plain_name));
    return loop->plain == NULL ? -1 : 0;
}

static int open_loop(Loop *loop) {
    const Core *core = loop->core;
    if ((loop->hooks = PyObject_GetAttr(loop->scope, core->native_hooks_name)) == NULL) {
        return -1;
    }
    if (!is_tuple_of(loop->hooks, HOOK_COUNT) || !is_tracker(hook(loop, HOOK_TRACKER))) {
        PyErr_SetString(PyExc_TypeError, "the scope is not one of a native run");
        return -1;
    }
    PyObject *frontier = PyObject_GetAttr(loop->scope, core->frontier_name);
    if (frontier == NULL || move_to(loop, frontier) < 0 ||
        get_count(loop->scope, core->step_name, &loop->step) < 0 ||
        get_count(loop->scope, core->last_step_name, &loop->last_step) < 0) {
        return -1;
    }
    return 0;
}

/* 1 if this step can be saved from here. */
static int can_save(Loop *loop) {
    const Core *core = loop->core;
    PyObject *recorder = hook(loop, HOOK_RECORDER);
    if (recorder == Py_None) {
        return 0;
    }
    if (loop->journal != NULL) {
        return 1;
    }
    PyObject *store = NULL, *turn_at = NULL;
    bool found =
        (loop->journal = PyObject_GetAttr(recorder, core->journal_name)) != NULL &&
        (loop->thread_id = PyObject_GetAttr(loop->journal, core->thread_id_name)) != NULL &&
        (store = PyObject_GetAttr(loop->journal, core->store_name)) != NULL &&
        (loop->append = PyObject_GetAttr(store, core->append_name)) != NULL &&
        (turn_at = PyObject_GetAttr(loop->scope, core->turn_at_name)) != NULL;
    loop->turn_at = found ? PyFloat_AsDouble(turn_at) : -1;
    Py_XDECREF(store);
    Py_XDECREF(turn_at);
    return PyErr_Occurred() ? -1 : 1;
}

static PyObject *status_of(const Loop *loop) {
    return loop->has_ended ? loop->core->done_name : loop->core->running_name;
}

static int publish(Loop *loop) {
    const Core *core = loop->core;
    if (loop->frame != NULL) {
        if (PyObject_SetAttr(loop->journal, core->last_frame_name, loop->frame) < 0 ||
            PyObject_SetAttr(loop->journal, core->status_name, loop->frame_status) < 0 ||
            PyObject_SetAttr(loop->scope, core->frontier_name, loop->frontier) < 0 ||
            set_count(loop->journal, core->step_name, loop->frame_step) < 0) {
            return -1;
        }
        Py_CLEAR(loop->frame);
    }
    if (loop->updates == NULL) {
        return 0;
    }
    return PyObject_SetAttr(loop->scope, core->updates_name, loop->updates) < 0
               ? -1
               : set_count(loop->scope, core->step_name, loop->step);
}

static int call_hook(Loop *loop, int which) {
    PyObject *result =
        publish(loop) < 0 ? NULL : PyObject_CallOneArg(hook(loop, which), loop->scope);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static PyObject *call_with_state(const Loop *loop, int which) {
    PyObject *state = tracker_state(hook(loop, HOOK_TRACKER));
    if (state == NULL) {
        return NULL;
    }
    PyObject *result = PyObject_CallOneArg(PyTuple_GET_ITEM(loop->plain, which), state);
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
                     ? call_hook(loop, HOOK_FOLD)
                     : tracker_fold(hook(loop, HOOK_TRACKER), hook(loop, HOOK_REDUCERS), updates);
    loop->step += status == 0;
    /* A node that was given a context may have kept it, which is refused by the step's number. */
    bool had_context = PyTuple_GET_ITEM(loop->plain, PLAIN_FUNCTION) == Py_None;
    return status == 0 && had_context ? publish(loop) : status;
}

/* The next frontier, if that has been worked out before. If not, NULL with `*stop` set. */
static PyObject *route(Loop *loop, PyObject **stop) {
    PyObject *routes = PyTuple_GET_ITEM(loop->plain, PLAIN_ROUTES);
    if (PyTuple_GET_ITEM(loop->plain, PLAIN_ROUTER) == Py_None) {
        PyObject *following = PyDict_GetItemWithError(routes, Py_None);
        if (following == NULL && !PyErr_Occurred()) {
            *stop = reached(FOLDED, Py_NewRef(Py_None));
        }
        return Py_XNewRef(following);
    }
    if (hook(loop, HOOK_OFFER) != Py_None && call_hook(loop, HOOK_OFFER) < 0) {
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

/* Makes the snapshot lead to `following`. */
static int schedule(Loop *loop, PyObject *following) {
    const Core *core = loop->core;
    PyObject *entries = PyObject_GetAttr(following, core->entries_name), *left = NULL;
    PyObject *snapshot = entries == NULL ? NULL : tracker_snapshot(hook(loop, HOOK_TRACKER));
    int status = snapshot == NULL ? -1 : PyObject_SetItem(snapshot, core->frontier_name, entries);
    if (status == 0 && PyList_CheckExact(entries) && PyList_GET_SIZE(entries) == 0) {
        loop->has_ended = true;
        left =
            PyObject_CallFunctionObjArgs(hook(loop, HOOK_LEAVE), snapshot, core->done_name, NULL);
        status = left == NULL ? -1 : 0;
    }
    Py_XDECREF(left);
    Py_XDECREF(snapshot);
    Py_XDECREF(entries);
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

static int save(Loop *loop) {
    bool has_progress = false;
    PyObject *operations = loop->may_have_progress ? closing(loop, &has_progress) : NULL;
    if (loop->may_have_progress && PyErr_Occurred()) {
        return -1;
    }
    PyObject *step = PyLong_FromLongLong(loop->step), *status = status_of(loop), *accepted = NULL;
    PyObject *frame = step == NULL
                          ? NULL
                          : tracker_record(hook(loop, HOOK_TRACKER), loop->step, NULL, operations);
    if (frame != NULL) {
        PyObject *arguments[] = {loop->thread_id, frame, status, step};
        accepted = PyObject_Vectorcall(loop->append, arguments, 4, NULL);
    }
    if (accepted == Py_True) {
        Py_XSETREF(loop->frame, Py_NewRef(frame));
        loop->frame_step = loop->step;
        loop->frame_status = status;
        loop->may_have_progress = false;
        if (has_progress &&
            PyObject_SetAttr(hook(loop, HOOK_RECORDER), loop->core->progress_name, Py_None) < 0) {
            Py_CLEAR(accepted);
        }
    } else if (accepted != NULL) { /* The journal is refused as well, and raises. */
        Py_SETREF(accepted, publish(loop) < 0
                                ? NULL
                                : PyObject_CallMethodObjArgs(loop->journal, loop->core->add_name,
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
    if (PyTuple_GET_ITEM(loop->plain, PLAIN_FUNCTION) == Py_None) {
        loop->may_have_progress = true;
        if (publish(loop) == 0) {
            result = PyObject_CallFunction(hook(loop, HOOK_CALL_NODE), "OOi", loop->scope,
                                           PyTuple_GET_ITEM(loop->plain, PLAIN_NODE), 0);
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
    bool only_awaits = result != NULL && PyCoro_CheckExact(result) &&
                       PyTuple_GET_ITEM(loop->plain, PLAIN_ONLY_AWAITS) == Py_True;
    *stop = only_awaits ? result : reached(BEGUN, called(result));
    return NULL;
}

/* Takes over `update`. Returns whether the step is saved. If not, `*stop` is NULL on failure. */
static bool finish_step(Loop *loop, PyObject *update, PyObject **stop) {
    PyObject *following = fold_update(loop, update) < 0 ? NULL : route(loop, stop);
    int saves = following == NULL ? -1 : can_save(loop);
    if (saves == 0) {
        *stop = reached(ROUTED, following);
        return false;
    }
    bool moves = following != loop->frontier;
    if (saves < 0 || (moves && schedule(loop, following) < 0) || save(loop) < 0) {
        Py_XDECREF(following);
        return false;
    }
    if (!moves) {
        Py_DECREF(following);
        return true;
    }
    return move_to(loop, following) == 0;
}

static PyObject *take_steps(Loop *loop, PyObject *result) {
    if (!is_tuple_of(loop->plain, PLAIN_COUNT) || loop->step >= loop->last_step) {
        return reached(BEGUN, Py_NewRef(Py_None));
    }
    if (result != NULL && !is_update(result)) {
        return reached(BEGUN, called(Py_NewRef(result)));
    }
    PyObject *stop = NULL;
    PyObject *update = result == NULL ? call_node(loop, &stop) : Py_NewRef(result);
    for (; update != NULL && finish_step(loop, update, &stop); update = call_node(loop, &stop)) {
        if (hook(loop, HOOK_IS_WATCHED) == Py_True || !is_tuple_of(loop->plain, PLAIN_COUNT) ||
            loop->step >= loop->last_step || monotonic_seconds() > loop->turn_at) {
            return reached(SAVED, Py_NewRef(Py_None));
        }
    }
    return stop;
}

PyObject *take_plain_steps(Core *core, PyObject *scope, PyObject *result) {
    Loop loop = {.core = core, .scope = scope, .may_have_progress = true};
    PyObject *stop = open_loop(&loop) < 0 ? NULL : take_steps(&loop, result);
    PyObject *error = stop == NULL ? PyErr_GetRaisedException() : NULL;
    if (publish(&loop) < 0) {
        Py_CLEAR(stop);
        Py_XDECREF(error);
    } else if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    Py_XDECREF(loop.hooks);
    Py_XDECREF(loop.frontier);
    Py_XDECREF(loop.plain);
    Py_XDECREF(loop.updates);
    Py_XDECREF(loop.frame);
    Py_XDECREF(loop.journal);
    Py_XDECREF(loop.append);
    Py_XDECREF(loop.thread_id);
    return stop;
}
