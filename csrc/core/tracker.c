#include "tracker.h"

#include <structmember.h>
#include <time.h>

#include "compare.h"
#include "diff.h"
#include "encode.h"
#include "fold.h"
#include "operation.h"
#include "reclaim.h"
#include "tracker_parts.h"
#include "whole.h"

enum {
    /* A chain of deltas may cost twice its state to load, plus this. */
    CHAIN_SLACK = 2048,
    /* Room in a full frame for everything but the snapshot. */
    FULL_FRAME_MARGIN = 2048,
    /* Up to this many keys, walking the state is as quick as remembering what was written. */
    FEW_KEYS = 16,
    ARRAY_32_LENGTH_SIZE = 4,
};

static void forget_written(Tracker *self) {
    self->written.shadow = NULL;
    Py_CLEAR(self->written.keys);
}

/* The next record will be a full frame. */
static void forget_saved(Tracker *self) {
    Shadow *shadow = self->shadow;
    self->shadow = NULL;
    forget_written(self);
    shadow_free(shadow);
    Py_CLEAR(self->live);
}

static PyObject *tracker_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"", "", "", "", "", NULL};
    PyObject *thread_id, *raw = Py_None;
    unsigned long long head = 0;
    Py_ssize_t cost = 0, depth = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "U|KOnn:Tracker", names, &thread_id, &head, &raw,
                                     &cost, &depth)) {
        return NULL;
    }
    Tracker *self = (Tracker *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->core = PyType_GetModuleState(type);
    self->thread_id = Py_NewRef(thread_id);
    self->head = head;
    self->cost = (size_t)cost;
    self->depth = clamp_depth(depth);
    self->live = shadow_build(self->core, raw, self->depth, &self->shadow);
    if (self->live == NULL) {
        Py_DECREF(self);
        return NULL;
    }
    self->snapshot = Py_NewRef(self->live);
    return (PyObject *)self;
}

static int tracker_traverse(Tracker *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->snapshot);
    Py_VISIT(self->live);
    /* A shadow in mid-change is left out, which only keeps its objects alive. */
    return self->shadow == NULL || self->activity != IDLE
               ? 0
               : shadow_traverse(self->shadow, visit, arg);
}

static int tracker_clear(Tracker *self) {
    forget_saved(self);
    Py_CLEAR(self->snapshot);
    return 0;
}

static void tracker_dealloc(Tracker *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    tracker_clear(self);
    Py_XDECREF(self->thread_id);
    type->tp_free(self);
    Py_DECREF(type);
}

PyObject *live_state(const Tracker *self) {
    PyObject *snapshot = Py_XNewRef(self->snapshot), *state = NULL;
    if (snapshot != NULL && PyDict_CheckExact(snapshot)) {
        state = Py_XNewRef(PyDict_GetItemWithError(snapshot, self->core->state_name));
    }
    Py_XDECREF(snapshot);
    if (state != NULL && !PyDict_CheckExact(state)) {
        Py_CLEAR(state);
    }
    if (state == NULL && !PyErr_Occurred()) {
        PyErr_SetString(PyExc_RuntimeError, "the snapshot has no state");
    }
    return state;
}

bool is_tracker(PyObject *object) {
    return Py_TYPE(object)->tp_dealloc == (destructor)tracker_dealloc;
}

PyObject *tracker_snapshot(PyObject *tracker) {
    PyObject *snapshot = ((Tracker *)tracker)->snapshot;
    return Py_NewRef(snapshot == NULL ? Py_None : snapshot);
}

PyObject *tracker_state(PyObject *tracker) { return live_state((Tracker *)tracker); }

static PyObject *tracker_get_state(Tracker *self, void *Py_UNUSED(closure)) {
    return live_state(self);
}

/* A fold makes a new state. It reuses the old dict only when nobody could tell. */
static PyObject *state_to_fold(const Tracker *self, const PyObject *saved) {
    PyObject *state = live_state(self);
    /* It is held here, by the snapshot, and perhaps by the shadow. */
    if (state == NULL || Py_REFCNT(state) == 2 + (state == saved)) {
        return state;
    }
    PyObject *snapshot = Py_XNewRef(self->snapshot);
    Py_SETREF(state, copy_container(state));
    if (state != NULL && PyObject_SetItem(snapshot, self->core->state_name, state) < 0) {
        Py_CLEAR(state);
    }
    Py_XDECREF(snapshot);
    return state;
}

static int fold_state(Tracker *self, PyObject *reducers, PyObject *updates) {
    Fold fold = {.core = self->core, .reducers = reducers};
    PyObject *saved;
    Shadow *shadow;
    if (saved_state(self, &saved, &shadow) < 0 ||
        (fold.state = state_to_fold(self, saved)) == NULL) {
        return -1;
    }
    if (shadow != NULL && shadow->kind == SHADOW_DICT) {
        fold.saved = shadow;
    }
    forget_written(self);
    bool remember = fold.state == saved && fold.saved != NULL && shadow->count > FEW_KEYS &&
                    shadow_version_holds(shadow);
    int status = remember && (fold.written = PyList_New(0)) == NULL ? -1 : 0;
    if (status == 0 && (status = fold_updates(&fold, updates)) == 0 && remember) {
        self->written = (Written){shadow, *shadow->version, Py_NewRef(fold.written)};
    }
    Py_XDECREF(fold.written);
    Py_DECREF(fold.state);
    return status;
}

int tracker_fold(PyObject *tracker, PyObject *reducers, PyObject *updates) {
    Tracker *self = (Tracker *)tracker;
    if (check_free(self, true) < 0) {
        return -1;
    }
    self->activity = FOLDING;
    int status = fold_state(self, reducers, updates);
    self->activity = IDLE;
    return status;
}

static PyObject *tracker_fold_method(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("fold", count, 2, 2) < 0 || tracker_fold(self, args[0], args[1]) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *tracker_reclaim(Tracker *self, PyObject *Py_UNUSED(ignored)) {
    if (check_free(self, true) < 0 || check_saved(self) < 0) {
        return NULL;
    }
    self->activity = SAVING;
    forget_written(self);
    Py_XSETREF(self->snapshot, Py_NewRef(self->live));
    int status = reclaim(self->core, &self->live, self->shadow);
    if (status < 0) {
        forget_saved(self);
    } else {
        Py_XSETREF(self->snapshot, Py_NewRef(self->live));
    }
    self->activity = IDLE;
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- Writing frames ---- */

static int read_number(PyObject *number, long long *value) {
    return (*value = PyLong_AsLongLong(number)) == -1 && PyErr_Occurred() ? -1 : 0;
}

/* No time, or None, means now. */
static int read_time(PyObject *time, long long *microseconds) {
    if (time != NULL && time != Py_None) {
        return read_number(time, microseconds);
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *microseconds = now.tv_sec * 1000000LL + now.tv_nsec / 1000;
    return 0;
}

static int heading_now(const Tracker *self, PyObject *step, Heading *heading) {
    heading->thread_id = self->thread_id;
    return read_number(step, &heading->step) < 0 ? -1 : read_time(NULL, &heading->time);
}

/* Takes `frame`, which may be NULL, as the newest of the chain, and returns it. */
static PyObject *chain(Tracker *self, PyObject *frame) {
    if (frame != NULL) {
        const char *data = PyBytes_AS_STRING(frame);
        size_t size = (size_t)PyBytes_GET_SIZE(frame);
        self->head = frame_checksum(data, size);
        self->cost = (frame_is_full(data, size) ? 0 : self->cost) +
                     record_cost((FrameKind)data[FRAME_KIND_AT], size);
    }
    return frame;
}

/* Fills in the length of the array that was given the widest header at `start`. */
static void set_array_length(Buffer *out, size_t start, size_t length) {
    store_big_endian(out->data + start + 1, ARRAY_32_LENGTH_SIZE, length);
}

/* A snapshot must always fit in one record. Near the limit, only writing it can tell. */
static bool may_not_fit(size_t size) { return size > FRAME_MAX_SIZE - FULL_FRAME_MARGIN; }

static bool is_full_due(const Tracker *self, size_t more, size_t beside) {
    size_t size = self->shadow->size + beside;
    return self->cost + more > 2 * size + CHAIN_SLACK || may_not_fit(size);
}

static int write_saved(const Tracker *self, Buffer *out, Heading heading) {
    return frame_begin_record(out, FRAME_FULL, self->head, heading) < 0
               ? -1
               : shadow_encode(out, self->live, self->shadow);
}

/* Returns the snapshot to save, which `end_saving` takes back. */
static PyObject *begin_saving(Tracker *self, Differ *differ) {
    self->activity = SAVING;
    buffer_init(&differ->out, self->core);
    differ->operations = differ->copying_cost = 0;
    differ->written = self->written;
    differ->depth = self->depth;
    differ->never_whole = NULL;
    return Py_NewRef(self->snapshot == NULL ? Py_None : self->snapshot);
}

static void end_saving(Tracker *self, Differ *differ, PyObject *snapshot, bool succeeded) {
    if (succeeded) {
        forget_written(self);
        Py_XSETREF(self->snapshot, Py_NewRef(self->live));
    } else {
        forget_saved(self);
    }
    buffer_release(&differ->out);
    Py_DECREF(snapshot);
    self->activity = IDLE;
}

static int write_record(Tracker *self, Differ *differ, PyObject *snapshot, Heading heading,
                        PyObject *operations) {
    Buffer *out = &differ->out;
    Patch patched = PATCH_GAVE_UP;
    if (self->shadow != NULL) {
        if (frame_begin_record(out, FRAME_DELTA, self->head, heading) < 0 ||
            write_operations(out, operations, &differ->operations) < 0) {
            return -1;
        }
        patched = diff_root(differ, &self->live, self->shadow, snapshot);
    }
    if (patched != PATCH_DONE) {
        if (patched == PATCH_FAILED ||
            frame_begin_record(out, FRAME_FULL, self->head, heading) < 0) {
            return -1;
        }
        return adopt(out, &self->live, &self->shadow, snapshot, self->depth);
    }
    self->cost += differ->copying_cost;
    if (is_full_due(self, out->size, 0)) {
        return write_saved(self, out, heading);
    }
    set_array_length(out, FRAME_HEADER_SIZE, 2 + differ->operations);
    return 0;
}

static PyObject *record(Tracker *self, long long step, PyObject *time, PyObject *operations) {
    Heading heading = {.thread_id = self->thread_id, .step = step};
    if (read_time(time, &heading.time) < 0 ||
        (operations != NULL && (operations = read_operations(operations)) == NULL)) {
        return NULL;
    }
    PyObject *frame = NULL;
    if (check_free(self, true) == 0) {
        Differ differ;
        PyObject *snapshot = begin_saving(self, &differ);
        if (write_record(self, &differ, snapshot, heading, operations) == 0) {
            frame = chain(self, frame_seal(&differ.out));
        }
        end_saving(self, &differ, snapshot, frame != NULL);
    }
    Py_XDECREF(operations);
    return frame;
}

PyObject *tracker_record(PyObject *tracker, long long step, PyObject *operations) {
    return record((Tracker *)tracker, step, NULL, operations);
}

static PyObject *tracker_record_method(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    long long step;
    if (check_argument_count("record", count, 1, 3) < 0 || read_number(args[0], &step) < 0) {
        return NULL;
    }
    return record((Tracker *)self, step, count > 1 ? args[1] : NULL, count > 2 ? args[2] : NULL);
}

static int check_fits(const Tracker *self) {
    Buffer out;
    buffer_init(&out, self->core);
    int status = write_saved(self, &out, (Heading){.thread_id = self->thread_id});
    buffer_release(&out);
    return status;
}

/* Writes one WITHIN operation, or nothing if nothing changed. */
static int write_changes(Tracker *self, Differ *differ, PyObject *snapshot, PyObject *const *path,
                         Py_ssize_t length) {
    Buffer *out = &differ->out;
    if (pack_array(out, (size_t)length + 2) < 0 || pack_uint8(out, OP_WITHIN) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < length; i++) {
        if (encode_value(out, path[i], 0) < 0) {
            return -1;
        }
    }
    size_t start = out->size;
    if (pack_array(out, UINT32_MAX) < 0) {
        return -1;
    }
    differ->never_whole = self->shadow;
    Patch patched = diff_root(differ, &self->live, self->shadow, snapshot);
    if (patched != PATCH_DONE) {
        return patched == PATCH_FAILED ? -1 : changed_while_saving(out);
    }
    set_array_length(out, start, differ->operations);
    if (differ->operations == 0) {
        out->size = 0;
    }
    return may_not_fit(self->shadow->size) ? check_fits(self) : 0;
}

static bool has_two_maps(const Tracker *self) {
    return self->shadow->kind == SHADOW_DICT && self->snapshot != NULL &&
           PyDict_CheckExact(self->snapshot) && has_plain_keys(self->snapshot);
}

static PyObject *tracker_changes(Tracker *self, PyObject *const *path, Py_ssize_t length) {
    if (check_free(self, true) < 0 || check_saved(self) < 0 ||
        refuse_if(!has_two_maps(self), "the snapshot is not a map") < 0) {
        return NULL;
    }
    Differ differ;
    PyObject *snapshot = begin_saving(self, &differ);
    PyObject *packed =
        write_changes(self, &differ, snapshot, path, length) < 0 ? NULL : buffer_take(&differ.out);
    end_saving(self, &differ, snapshot, packed != NULL);
    return packed;
}

static PyObject *tracker_amend(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    Heading heading;
    long long kind;
    if (check_argument_count("amend", count, 3, 3) < 0 || read_number(args[0], &kind) < 0 ||
        heading_now(self, args[1], &heading) < 0) {
        return NULL;
    }
    if (kind != FRAME_DELTA && kind != FRAME_PROGRESS) {
        PyErr_SetString(PyExc_ValueError, "only a delta or a progress frame holds operations");
        return NULL;
    }
    PyObject *operations = read_operations(args[2]), *frame = NULL;
    size_t written = 0;
    Buffer out;
    buffer_init(&out, self->core);
    if (operations != NULL && check_not_saving(self) == 0 &&
        frame_begin_record(&out, (FrameKind)kind, self->head, heading) == 0 &&
        write_operations(&out, operations, &written) == 0) {
        set_array_length(&out, FRAME_HEADER_SIZE, 2 + written);
        frame = chain(self, frame_seal(&out));
    }
    buffer_release(&out);
    Py_XDECREF(operations);
    return frame;
}

static PyObject *tracker_whole(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    Heading heading;
    if (check_argument_count("whole", count, 2, 3) < 0 ||
        heading_now(self, args[0], &heading) < 0 || check_not_saving(self) < 0) {
        return NULL;
    }
    FrameKind kind = count > 2 && args[2] == Py_True ? FRAME_FULL_PROGRESS : FRAME_FULL;
    return chain(self, raw_frame(self->core, kind, self->head, heading, args[1]));
}

static PyObject *tracker_note(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    Heading heading;
    if (check_argument_count("note", count, 2, 2) < 0 || heading_now(self, args[0], &heading) < 0) {
        return NULL;
    }
    Buffer out;
    buffer_init(&out, self->core);
    PyObject *frame = NULL;
    if (frame_begin_record(&out, FRAME_NOTE, self->head, heading) == 0 &&
        encode_value(&out, args[1], 0) == 0) {
        frame = chain(self, frame_seal(&out));
    }
    buffer_release(&out);
    return frame;
}

/* ---- Reading what was saved ---- */

static PyObject *tracker_is_full_due(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    long long more, beside;
    if (check_argument_count("is_full_due", count, 2, 2) < 0 || read_number(args[0], &more) < 0 ||
        read_number(args[1], &beside) < 0) {
        return NULL;
    }
    return PyBool_FromLong(self->shadow == NULL ||
                           is_full_due(self, (size_t)Py_MAX(more, 0), (size_t)Py_MAX(beside, 0)));
}

static PyObject *tracker_get_size(Tracker *self, void *Py_UNUSED(closure)) {
    return PyLong_FromSize_t(self->shadow == NULL ? 0 : self->shadow->size);
}

static PyMethodDef tracker_methods[] = {
    {"fold", FASTCALL(tracker_fold_method), NULL},
    {"record", FASTCALL(tracker_record_method), NULL},
    {"changes", FASTCALL(tracker_changes), NULL},
    {"amend", FASTCALL(tracker_amend), NULL},
    {"whole", FASTCALL(tracker_whole), NULL},
    {"is_full_due", FASTCALL(tracker_is_full_due), NULL},
    {"raw", FASTCALL(tracker_raw), NULL},
    {"note", FASTCALL(tracker_note), NULL},
    {"changed", FASTCALL(tracker_changed), NULL},
    {"bulk", (PyCFunction)tracker_bulk, METH_NOARGS, NULL},
    {"reclaim", (PyCFunction)tracker_reclaim, METH_NOARGS, NULL},
    {"saved", (PyCFunction)tracker_saved, METH_NOARGS, NULL},
    {"before_changes", (PyCFunction)tracker_before_changes, METH_VARARGS, NULL},
    {NULL},
};

static PyMemberDef tracker_members[] = {
    {"snapshot", T_OBJECT_EX, offsetof(Tracker, snapshot), 0, NULL},
    {"cost", T_PYSSIZET, offsetof(Tracker, cost), 0, NULL},
    {"head", T_ULONGLONG, offsetof(Tracker, head), 0, NULL},
    {NULL},
};

static PyGetSetDef tracker_properties[] = {
    {"size", (getter)tracker_get_size, NULL, NULL, NULL},
    {"state", (getter)tracker_get_state, NULL, NULL, NULL},
    {NULL},
};

static PyType_Slot tracker_slots[] = {
    {Py_tp_doc, "Specified by yaab._reference.tracker.Tracker."},
    {Py_tp_new, tracker_new},
    {Py_tp_dealloc, tracker_dealloc},
    {Py_tp_traverse, tracker_traverse},
    {Py_tp_clear, tracker_clear},
    {Py_tp_methods, tracker_methods},
    {Py_tp_members, tracker_members},
    {Py_tp_getset, tracker_properties},
    {0, NULL},
};

PyType_Spec tracker_spec = {
    .name = "yaab._native.Tracker",
    .basicsize = sizeof(Tracker),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = tracker_slots,
};
