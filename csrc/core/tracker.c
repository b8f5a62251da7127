#include "tracker.h"

#include <structmember.h>
#include <time.h>

#include "compare.h"
#include "diff.h"
#include "encode.h"
#include "fold.h"
#include "frame.h"

enum {
    /* A chain of deltas may cost twice its state to load, plus this. */
    CHAIN_SLACK = 2048,
    /* Room in a full frame for everything but the snapshot. */
    FULL_FRAME_MARGIN = 2048,
    /* Up to this many keys, walking the state is as quick as remembering what was written. */
    FEW_KEYS = 16,
    ARRAY_32_LENGTH_SIZE = 4,
};

typedef struct {
    PyObject_HEAD
    Core *core;
    PyObject *thread_id;
    PyObject *snapshot; /* what the next record will hold */
    PyObject *live;     /* with `shadow`, the slot of what the last one held; both may be NULL */
    Shadow *shadow;
    Written written;
    unsigned long long head;
    size_t cost; /* of loading the chain since the last full frame */
    /* Python code can run in the middle of a walk, and with it other threads. */
    int readers;
    bool writing;
} Tracker;

static int check_free(const Tracker *self, bool to_write) {
    if (self->writing || (to_write && self->readers > 0)) {
        PyErr_SetString(PyExc_RuntimeError, "the tracker is in use");
        return -1;
    }
    return 0;
}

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
    static char *names[] = {"", "", "", "", NULL};
    PyObject *thread_id, *raw = Py_None;
    unsigned long long head = 0;
    Py_ssize_t cost = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "U|KOn:Tracker", names, &thread_id, &head, &raw,
                                     &cost)) {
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
    self->live = shadow_build(self->core, raw, 0, &self->shadow);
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
    return self->shadow == NULL || self->writing ? 0 : shadow_traverse(self->shadow, visit, arg);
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

static PyObject *live_state(const Tracker *self) {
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

/* The slot of the saved state. `*live` is NULL if there is none. */
static int saved_state(const Tracker *self, PyObject **live, Shadow **shadow) {
    *live = NULL;
    *shadow = NULL;
    if (self->shadow == NULL || self->shadow->kind != SHADOW_DICT) {
        return 0;
    }
    Py_ssize_t slot = shadow_find(self->shadow, self->core->state_name);
    if (slot >= 0 && slot < self->shadow->count) {
        *live = self->shadow->values[slot];
        *shadow = self->shadow->children[slot];
    }
    return slot < 0 ? -1 : 0;
}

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

static PyObject *tracker_fold(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("fold", count, 2, 2) < 0 || check_free(self, true) < 0) {
        return NULL;
    }
    self->writing = true;
    int status = fold_state(self, args[0], args[1]);
    self->writing = false;
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static int read_stamp(PyObject *step, PyObject *time, Heading *heading) {
    if ((heading->step = PyLong_AsLongLong(step)) == -1 && PyErr_Occurred()) {
        return -1;
    }
    if (time != Py_None) {
        return (heading->time = PyLong_AsLongLong(time)) == -1 && PyErr_Occurred() ? -1 : 0;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    heading->time = now.tv_sec * 1000000LL + now.tv_nsec / 1000;
    return 0;
}

static PyObject *seal_record(Tracker *self, Buffer *out) {
    PyObject *frame = frame_seal(out);
    if (frame != NULL) {
        const char *data = PyBytes_AS_STRING(frame);
        size_t size = (size_t)PyBytes_GET_SIZE(frame);
        self->head = frame_checksum(data, size);
        self->cost = (frame_is_full(data, size) ? 0 : self->cost) + size + RECORD_COST;
    }
    return frame;
}

static int write_record(Tracker *self, Differ *differ, PyObject *snapshot, Heading heading) {
    Buffer *out = &differ->out;
    Patch patched = PATCH_GAVE_UP;
    if (self->shadow != NULL) {
        if (frame_begin_record(out, FRAME_DELTA, self->head, heading) < 0) {
            return -1;
        }
        patched = diff_root(differ, &self->live, self->shadow, snapshot);
    }
    if (patched != PATCH_DONE) {
        if (patched == PATCH_FAILED ||
            frame_begin_record(out, FRAME_FULL, self->head, heading) < 0) {
            return -1;
        }
        return adopt(out, &self->live, &self->shadow, snapshot, 0);
    }
    /* A snapshot must always fit in one record. Near the limit, only writing it can tell. */
    size_t size = self->shadow->size;
    if (self->cost + out->size > 2 * size + CHAIN_SLACK ||
        size > FRAME_MAX_SIZE - FULL_FRAME_MARGIN) {
        if (frame_begin_record(out, FRAME_FULL, self->head, heading) < 0) {
            return -1;
        }
        return shadow_encode(out, self->live, self->shadow);
    }
    store_big_endian(out->data + FRAME_HEADER_SIZE + 1, ARRAY_32_LENGTH_SIZE,
                     2 + differ->operations);
    return 0;
}

static PyObject *tracker_record(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    Heading heading = {.thread_id = self->thread_id};
    if (check_argument_count("record", count, 1, 2) < 0 ||
        read_stamp(args[0], count > 1 ? args[1] : Py_None, &heading) < 0 ||
        check_free(self, true) < 0) {
        return NULL;
    }
    self->writing = true;
    Differ differ;
    buffer_init(&differ.out, self->core);
    differ.operations = 0;
    differ.written = self->written;
    PyObject *snapshot = Py_NewRef(self->snapshot == NULL ? Py_None : self->snapshot);
    PyObject *frame =
        write_record(self, &differ, snapshot, heading) < 0 ? NULL : seal_record(self, &differ.out);
    if (frame == NULL) {
        forget_saved(self);
    } else {
        forget_written(self);
        Py_XSETREF(self->snapshot, Py_NewRef(self->live));
    }
    buffer_release(&differ.out);
    Py_DECREF(snapshot);
    self->writing = false;
    return frame;
}

static PyObject *tracker_note(Tracker *self, PyObject *const *args, Py_ssize_t count) {
    Heading heading = {.thread_id = self->thread_id};
    if (check_argument_count("note", count, 2, 2) < 0 ||
        read_stamp(args[0], Py_None, &heading) < 0) {
        return NULL;
    }
    Buffer out;
    buffer_init(&out, self->core);
    PyObject *frame = NULL;
    if (frame_begin_record(&out, FRAME_NOTE, self->head, heading) == 0 &&
        encode_value(&out, args[1], 0) == 0) {
        frame = seal_record(self, &out);
    }
    buffer_release(&out);
    return frame;
}

static int begin_reading(Tracker *self, PyObject **live, Shadow **shadow) {
    if (check_free(self, false) < 0) {
        return -1;
    }
    self->readers++;
    if (saved_state(self, live, shadow) == 0 && *live == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "no state has been saved");
    }
    if (*live == NULL) {
        self->readers--;
        return -1;
    }
    return 0;
}

static PyObject *tracker_changed(Tracker *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *live;
    Shadow *shadow;
    if (begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *state = live_state(self);
    int same = state == NULL ? -1 : state == live ? slot_intact(self->core, live, shadow) : 0;
    if (same == 0) {
        same = slot_matches(self->core, live, shadow, state);
    }
    self->readers--;
    Py_XDECREF(state);
    return same < 0 ? NULL : PyBool_FromLong(!same);
}

static PyObject *tracker_saved(Tracker *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *live;
    Shadow *shadow;
    if (begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *state = shadow_value(self->core, live, shadow);
    self->readers--;
    return state;
}

static PyMethodDef tracker_methods[] = {
    {"fold", FASTCALL(tracker_fold), NULL},
    {"record", FASTCALL(tracker_record), NULL},
    {"note", FASTCALL(tracker_note), NULL},
    {"changed", (PyCFunction)tracker_changed, METH_NOARGS, NULL},
    {"saved", (PyCFunction)tracker_saved, METH_NOARGS, NULL},
    {NULL},
};

static PyMemberDef tracker_members[] = {
    {"snapshot", T_OBJECT_EX, offsetof(Tracker, snapshot), 0, NULL},
    {"head", T_ULONGLONG, offsetof(Tracker, head), 0, NULL},
    {NULL},
};

static PyGetSetDef tracker_properties[] = {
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
