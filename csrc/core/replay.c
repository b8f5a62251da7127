#include "replay.h"

#include "copy.h"
#include "decode.h"
#include "frame.h"
#include "objects.h"

typedef struct {
    Core *core;
    PyObject *thread_id;
    PyObject *body;  /* owned: the last record's, which starts with its step and time */
    PyObject *raw;   /* owned */
    PyObject *notes; /* owned */
    Spares spares;
    uint64_t head;
    size_t cost;
    int levels;    /* of nesting in `body` */
    bool is_delta; /* said of `body` */
    bool tagged;   /* or for another reason in need of materialize, which checks it */
} Replay;

static int corrupt(const Replay *state, const char *problem) {
    PyErr_Format(state->core->corrupt_error, "a record %s", problem);
    return -1;
}

static int misfit(const Replay *state) {
    return PyErr_Occurred() ? -1 : corrupt(state, "holds a change that does not fit its parent");
}

/* `number` if it is an int from 0 to `most`; otherwise -1, with no exception. */
static Py_ssize_t within(PyObject *number, Py_ssize_t most) {
    Py_ssize_t value;
    /* No record has room for a list whose length takes a second digit. */
    bool small = PyLong_CheckExact(number) && read_small_int(number, &value);
    return small && value >= 0 && value <= most ? value : -1;
}

/* Borrowed; NULL if there is no such child. */
static PyObject *child_at(PyObject *container, PyObject *step) {
    if (PyDict_CheckExact(container)) {
        return is_plain_key(step) ? PyDict_GetItemWithError(container, step) : NULL;
    }
    Py_ssize_t index =
        PyList_CheckExact(container) ? within(step, PyList_GET_SIZE(container) - 1) : -1;
    return index < 0 ? NULL : PyList_GET_ITEM(container, index);
}

static int apply_set(const Replay *state, PyObject *target, PyObject *step, PyObject *value) {
    if (PyDict_CheckExact(target) ? is_plain_key(step) : child_at(target, step) != NULL) {
        return PyObject_SetItem(target, step, value);
    }
    return misfit(state);
}

static int apply_drop(const Replay *state, PyObject *target, PyObject *key) {
    if (PyDict_CheckExact(target) && child_at(target, key) != NULL) {
        return PyDict_DelItem(target, key);
    }
    return misfit(state);
}

static int apply_splice(const Replay *state, PyObject *target, PyObject *const *operands) {
    if (!PyList_CheckExact(target) || !PyList_CheckExact(operands[2])) {
        return misfit(state);
    }
    Py_ssize_t start = within(operands[0], PyList_GET_SIZE(target));
    Py_ssize_t removed = within(operands[1], PyList_GET_SIZE(target) - start);
    if (start < 0 || removed < 0) {
        return misfit(state);
    }
    if (start == PyList_GET_SIZE(target) && PyList_GET_SIZE(operands[2]) == 1) {
        return PyList_Append(target, PyList_GET_ITEM(operands[2], 0));
    }
    return PyList_SetSlice(target, start, start + removed, operands[2]);
}

static int apply_operation(Replay *state, PyObject *operation) {
    /* What follows the path to the container that changes. */
    static const Py_ssize_t operand_counts[] = {[OP_SET] = 2, [OP_DROP] = 1, [OP_SPLICE] = 3};

    Py_ssize_t size = PyList_CheckExact(operation) ? PyList_GET_SIZE(operation) : 0;
    Py_ssize_t code = size > 0 ? within(PyList_GET_ITEM(operation, 0), OP_SPLICE) : -1;
    if (code < 0 || size <= operand_counts[code]) {
        return misfit(state);
    }
    /* Each record is within the limit on nesting, but its values go in at the end of a path. */
    state->tagged = state->tagged || size + state->levels > MAX_DEPTH;
    PyObject **step = PySequence_Fast_ITEMS(operation) + 1;
    PyObject **operands = step + (size - 1 - operand_counts[code]);
    PyObject *target = state->raw;
    for (; step < operands; step++) {
        if ((target = child_at(target, *step)) == NULL) {
            return misfit(state);
        }
    }
    switch (code) {
    case OP_SET:
        return apply_set(state, target, operands[0], operands[1]);
    case OP_DROP:
        return apply_drop(state, target, operands[0]);
    default:
        return apply_splice(state, target, operands);
    }
}

static int apply_body(Replay *state, FrameKind kind) {
    PyObject *body = state->body;
    Py_ssize_t size = PyList_CheckExact(body) ? PyList_GET_SIZE(body) : 0;
    if ((kind == FRAME_DELTA ? size < 2 : size != (kind == FRAME_FULL ? 4 : 3)) ||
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
        Py_XSETREF(state->raw, Py_NewRef(PyList_GET_ITEM(body, 3)));
        state->cost = 0;
    }
    for (Py_ssize_t i = 2; kind == FRAME_DELTA && i < size; i++) {
        if (apply_operation(state, PyList_GET_ITEM(body, i)) < 0) {
            return -1;
        }
    }
    return PyList_GET_SIZE(state->notes) == 0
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
        if (within(PyList_GET_ITEM(operation, 0), OP_SPLICE) == OP_SPLICE) {
            Py_SET_SIZE(operation, PyList_GET_SIZE(operation) - 1);
            spares_put(&state->spares, list_items(operation)[PyList_GET_SIZE(operation)]);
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
    if (state->raw == NULL ? frame.kind != FRAME_FULL
                           : frame.kind == FRAME_VALUE || frame.parent != state->head) {
        return corrupt(state, "is missing or out of place");
    }
    /* A value in a delta is inside an operation, but the path to it is not. */
    int wrappers = frame.kind == FRAME_DELTA ? 2 : 1;
    Findings findings;
    release_body(state);
    state->body =
        decode_raw(state->core, frame.body, frame.body_size, wrappers, &state->spares, &findings);
    state->is_delta = frame.kind == FRAME_DELTA;
    state->tagged = state->tagged || findings.tagged;
    state->levels = findings.levels;
    if (state->body == NULL || apply_body(state, frame.kind) < 0) {
        return -1;
    }
    state->head = frame.name;
    state->cost += frame.body_size + FRAME_OVERHEAD + RECORD_COST;
    if (visit == Py_None || frame.kind == FRAME_NOTE) {
        return 0;
    }
    PyObject *result =
        PyObject_CallFunctionObjArgs(visit, PyList_GET_ITEM(state->body, 0), state->raw, NULL);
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
        (state->raw = copy_raw(state->core, raw)) == NULL) {
        return -1;
    }
    state->head = head;
    state->cost = (size_t)cost;
    state->tagged = tagged;
    return 0;
}

PyObject *replay(Core *core, PyObject *thread_id, PyObject *frames, PyObject *visit,
                 PyObject *earlier) {
    Replay state = {.core = core, .thread_id = thread_id, .notes = PyList_New(0)};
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
    if (paused) {
        PyGC_Enable();
    }
    spares_release(&state.spares);
    PyObject *result = NULL;
    if (status == 0 && state.body == NULL) {
        corrupt(&state, "is missing or out of place");
    } else if (status == 0) {
        result =
            Py_BuildValue("(KOOOOnO)", (unsigned long long)state.head,
                          PyList_GET_ITEM(state.body, 0), PyList_GET_ITEM(state.body, 1), state.raw,
                          state.notes, (Py_ssize_t)state.cost, state.tagged ? Py_True : Py_False);
    }
    Py_XDECREF(state.body);
    Py_XDECREF(state.raw);
    Py_XDECREF(state.notes);
    return result;
}

PyObject *stamp_of(Core *core, PyObject *bytes) {
    Frame frame;
    return open_bytes(core, bytes, &frame) < 0 ? NULL
                                               : decode_stamp(core, frame.body, frame.body_size);
}
