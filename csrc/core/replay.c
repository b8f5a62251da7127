#include "replay.h"

#include "apply.h"
#include "copy.h"
#include "decode.h"
#include "frame.h"

typedef struct {
    Core *core;
    PyObject *thread_id;
    PyObject *body;  /* owned: the last record's, which starts with its step and time */
    PyObject *notes; /* owned */
    Applier applier;
    Spares spares;
    uint64_t head;
    size_t cost;
    int levels;    /* of nesting in the deepest body */
    bool is_delta; /* said of `body` */
    bool tagged;   /* or for another reason in need of materialize, which checks it */
} Replay;

static int corrupt(const Replay *state, const char *problem) {
    PyErr_Format(state->core->corrupt_error, "a record %s", problem);
    return -1;
}

static int apply_body(Replay *state, FrameKind kind) {
    PyObject *body = state->body;
    Py_ssize_t size = PyList_CheckExact(body) ? PyList_GET_SIZE(body) : 0;
    size -= kind == FRAME_FULL && size == 5 && PyList_GET_ITEM(body, 4) == Py_True;
    if ((state->is_delta ? size < 2 : size != (kind == FRAME_FULL ? 4 : 3)) ||
        !PyLong_CheckExact(PyList_GET_ITEM(body, 0)) ||
        !PyLong_CheckExact(PyList_GET_ITEM(body, 1))) {
        return corrupt(state, "has a malformed body");
    }
    if (kind == FRAME_NOTE) {
        return PyList_Append(state->notes, PyList_GET_ITEM(body, 2));
    }
    if (kind == FRAME_FULL) {
        if (!leaf_equal(state->thread_id, PyList_GET_ITEM(body, 2))) {
            return corrupt(state, "belongs to another thread");
        }
        Py_CLEAR(state->applier.put_off);
        Py_XSETREF(state->applier.raw, Py_NewRef(PyList_GET_ITEM(body, 3)));
        state->cost = state->applier.copying_cost = 0;
    }
    for (Py_ssize_t i = 2; state->is_delta && i < size; i++) {
        if (apply_lazily(&state->applier, PyList_GET_ITEM(body, i)) < 0) {
            return -1;
        }
    }
    return kind == FRAME_PROGRESS || PyList_GET_SIZE(state->notes) == 0
               ? 0
               : PyList_SetSlice(state->notes, 0, PY_SSIZE_T_MAX, NULL);
}

static int open_bytes(Core *core, PyObject *bytes, Frame *frame) {
    char *data;
    Py_ssize_t size;
    return PyBytes_AsStringAndSize(bytes, &data, &size) < 0
               ? -1
               : frame_open(core, data, (size_t)size, frame);
}

/* Gives the lists of a delta that was applied to the next one, in the order that it needs them. */
static void release_body(Replay *state) {
    PyObject *body = state->body;
    state->body = NULL;
    for (Py_ssize_t i = state->is_delta ? PyList_GET_SIZE(body) - 1 : 0; i >= 2; i--) {
        PyObject *operation = PyList_GET_ITEM(body, i);
        list_items(body)[i] = NULL;
        Py_ssize_t last = PyList_GET_SIZE(operation) - 1;
        if (Py_REFCNT(operation) == 1 && code_of(operation) == OP_SPLICE &&
            PyList_CheckExact(PyList_GET_ITEM(operation, last))) {
            Py_SET_SIZE(operation, last);
            spares_put(&state->spares, list_items(operation)[last]);
        }
        spares_put(&state->spares, operation);
    }
    if (body != NULL) {
        spares_put(&state->spares, body);
    }
}

static int apply_frame(Replay *state, PyObject *bytes, PyObject *visit) {
    Frame frame;
    if (open_bytes(state->core, bytes, &frame) < 0) {
        return -1;
    }
    if (state->applier.raw == NULL ? frame.kind != FRAME_FULL
                                   : frame.kind == FRAME_VALUE || frame.parent != state->head) {
        return corrupt(state, "is missing or out of place");
    }
    /* A value in a delta may be in an operation in a WITHIN's list, but the path to it is not. */
    int wrappers = is_delta_kind(frame.kind) ? 4 : 1;
    Findings findings;
    release_body(state);
    state->body =
        decode_raw(state->core, frame.body, frame.body_size, wrappers, &state->spares, &findings);
    state->is_delta = is_delta_kind(frame.kind);
    state->tagged = state->tagged || findings.tagged;
    state->levels = Py_MAX(state->levels, findings.levels);
    if (state->body == NULL || apply_body(state, frame.kind) < 0) {
        return -1;
    }
    state->head = frame.name;
    state->cost += record_cost(frame.kind, frame.body_size + FRAME_OVERHEAD);
    if (visit == Py_None || frame.kind == FRAME_NOTE || frame.kind == FRAME_PROGRESS) {
        return 0;
    }
    if (catch_up(&state->applier) < 0) {
        return -1;
    }
    PyObject *result = PyObject_CallFunctionObjArgs(visit, PyList_GET_ITEM(state->body, 0),
                                                    state->applier.raw, NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static int go_on_from(Replay *state, PyObject *earlier) {
    unsigned long long head;
    PyObject *step, *time, *raw, *notes;
    Py_ssize_t cost;
    int tagged;
    if (!PyArg_ParseTuple(earlier, "KOOOO!np:replay", &head, &step, &time, &raw, &PyList_Type,
                          &notes, &cost, &tagged) ||
        PyList_SetSlice(state->notes, 0, 0, notes) < 0 ||
        (state->applier.raw = copy_raw(state->core, raw, 0)) == NULL) {
        return -1;
    }
    state->head = head;
    state->cost = (size_t)cost;
    state->tagged = tagged;
    return 0;
}

PyObject *replay(Core *core, PyObject *thread_id, PyObject *frames, PyObject *visit,
                 PyObject *earlier) {
    Replay state = {
        .core = core, .thread_id = thread_id, .notes = PyList_New(0), .applier.core = core};
    int status = state.notes == NULL ? -1 : 0;
    /* As in decode_raw, but for all the frames at once. A visitor may need the collector. */
    bool paused = visit == Py_None && PyGC_Disable();
    if (status == 0 && earlier != Py_None) {
        status = go_on_from(&state, earlier);
    }
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(frames); i++) {
        PyObject *frame = Py_NewRef(PyList_GET_ITEM(frames, i));
        status = apply_frame(&state, frame, visit);
        Py_DECREF(frame);
    }
    if (status == 0) {
        status = catch_up(&state.applier);
    }
    if (paused) {
        PyGC_Enable();
    }
    spares_release(&state.spares);
    PyObject *result = NULL;
    if (status == 0 && state.body == NULL) {
        corrupt(&state, "is missing or out of place");
    } else if (status == 0) {
        /* Each record is within the limit on nesting, but its values go in at the end of a path. */
        bool tagged = state.tagged || state.applier.longest_path + state.levels > MAX_DEPTH;
        result = Py_BuildValue(
            "(KOOOOnO)", (unsigned long long)state.head, PyList_GET_ITEM(state.body, 0),
            PyList_GET_ITEM(state.body, 1), state.applier.raw, state.notes,
            (Py_ssize_t)(state.cost + state.applier.copying_cost), tagged ? Py_True : Py_False);
    }
    Py_XDECREF(state.body);
    Py_XDECREF(state.applier.raw);
    Py_XDECREF(state.applier.put_off);
    Py_XDECREF(state.notes);
    return result;
}

PyObject *stamp_of(Core *core, PyObject *bytes) {
    Frame frame;
    return open_bytes(core, bytes, &frame) < 0 ? NULL
                                               : decode_stamp(core, frame.body, frame.body_size);
}
