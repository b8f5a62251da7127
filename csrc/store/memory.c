#include "memory.h"

#include "../layout.h"

/* A thread's log is a list: its status, how many frames were trimmed, then at least one frame. */
enum { LOG_STATUS, LOG_TRIMMED, LOG_FRAMES };
enum { SPARE_CHANGES = 1000 };

typedef struct {
    PyObject_HEAD
    PyObject *logs;    /* from thread id to log */
    PyObject *changes; /* from thread id to status or None; NULL while nobody is asking */
} MemoryStore;

static PyObject *memory_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *names[] = {NULL};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, ":MemoryStore", names)) {
        return NULL;
    }
    MemoryStore *self = (MemoryStore *)type->tp_alloc(type, 0);
    if (self != NULL && (self->logs = PyDict_New()) == NULL) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void memory_dealloc(MemoryStore *self) {
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->logs);
    Py_XDECREF(self->changes);
    type->tp_free(self);
    Py_DECREF(type);
}

/* Borrowed. NULL with no exception if the thread is unknown. */
static PyObject *find_log(const MemoryStore *self, PyObject *thread_id) {
    if (!PyUnicode_CheckExact(thread_id)) {
        PyErr_SetString(PyExc_TypeError, "a thread id is a str");
        return NULL;
    }
    return PyDict_GetItemWithError(self->logs, thread_id);
}

static int check_frame(PyObject *frame) {
    if (!PyBytes_CheckExact(frame) || PyBytes_GET_SIZE(frame) < FRAME_OVERHEAD) {
        PyErr_SetString(PyExc_TypeError, "a store takes whole frames");
        return -1;
    }
    return 0;
}

static uint64_t head_of(PyObject *log) {
    PyObject *last = PyList_GET_ITEM(log, PyList_GET_SIZE(log) - 1);
    return frame_name(PyBytes_AS_STRING(last), (size_t)PyBytes_GET_SIZE(last));
}

/* Where frame `number` would be in the log. It may be outside. */
static Py_ssize_t index_of(PyObject *log, Py_ssize_t number) {
    Py_ssize_t trimmed = PyLong_AsSsize_t(PyList_GET_ITEM(log, LOG_TRIMMED));
    return Py_MIN(Py_MAX(number, 0), PY_SSIZE_T_MAX - LOG_FRAMES) - trimmed + (LOG_FRAMES - 1);
}

/* It cannot fail: without the changes, the next to ask for them gets every status. */
static void notice(MemoryStore *self, PyObject *thread_id, PyObject *status) {
    if (self->changes != NULL &&
        (PyDict_SetItem(self->changes, thread_id, status) < 0 ||
         PyDict_GET_SIZE(self->changes) > 2 * PyDict_GET_SIZE(self->logs) + SPARE_CHANGES)) {
        PyErr_Clear();
        Py_CLEAR(self->changes);
    }
}

static PyObject *start_log(MemoryStore *self, PyObject *thread_id, PyObject *frame,
                           PyObject *status) {
    /* Allocating can run a finalizer and let a rival in, so the insertion decides. */
    PyObject *log = Py_BuildValue("[OiO]", status, 0, frame);
    if (log == NULL) {
        return NULL;
    }
    /* It holds no container, so the collector need not walk its frames again and again. */
    PyObject_GC_UnTrack(log);
    PyObject *kept = PyDict_SetDefault(self->logs, thread_id, log);
    if (kept == log) {
        notice(self, thread_id, status);
    }
    PyObject *accepted = kept == NULL ? NULL : PyBool_FromLong(kept == log);
    Py_DECREF(log);
    return accepted;
}

static PyObject *memory_append(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("append", count, 4, 4) < 0 || check_frame(args[1]) < 0) {
        return NULL;
    }
    PyObject *thread_id = args[0], *frame = args[1], *status = args[2];
    if (!PyUnicode_CheckExact(status)) {
        PyErr_SetString(PyExc_TypeError, "a status is a str");
        return NULL;
    }
    PyObject *log = find_log(self, thread_id);
    if (log == NULL && PyErr_Occurred()) {
        return NULL;
    }
    if (frame_parent(PyBytes_AS_STRING(frame)) != (log == NULL ? 0 : head_of(log))) {
        Py_RETURN_FALSE;
    }
    if (log == NULL) {
        return start_log(self, thread_id, frame, status);
    }
    if (PyList_Append(log, frame) < 0) {
        return NULL;
    }
    if (status != PyList_GET_ITEM(log, LOG_STATUS)) {
        PyList_SetItem(log, LOG_STATUS, Py_NewRef(status));
        notice(self, thread_id, status);
    }
    Py_RETURN_TRUE;
}

static bool is_full(PyObject *frame) {
    return frame_is_full(PyBytes_AS_STRING(frame), (size_t)PyBytes_GET_SIZE(frame));
}

static PyObject *memory_read(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("read", count, 1, 2) < 0) {
        return NULL;
    }
    Py_ssize_t last = count > 1 && args[1] != Py_None ? PyLong_AsSsize_t(args[1]) : PY_SSIZE_T_MAX;
    if ((last == -1 && PyErr_Occurred()) || find_log(self, args[0]) == NULL) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    /* Made before the log is looked at: making a list can run a finalizer, and so other threads. */
    PyObject *frames = PyList_New(0);
    PyObject *log = frames == NULL ? NULL : find_log(self, args[0]);
    if (log == NULL) {
        Py_XDECREF(frames);
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    Py_ssize_t index = last == OLDEST_FRAME ? LOG_FRAMES : index_of(log, last);
    Py_ssize_t end = Py_MAX(LOG_FRAMES, Py_MIN(index, PyList_GET_SIZE(log) - 1) + 1);
    Py_ssize_t start = Py_MAX(LOG_FRAMES, end - 1);
    while (start > LOG_FRAMES && !is_full(PyList_GET_ITEM(log, start))) {
        start--;
    }
    for (Py_ssize_t i = start; i < end; i++) {
        if (PyList_Append(frames, PyList_GET_ITEM(log, i)) < 0) {
            Py_DECREF(frames);
            return NULL;
        }
    }
    return Py_BuildValue("(NnKi)", frames, start - index_of(log, 0),
                         (unsigned long long)head_of(log), 0);
}

static PyObject *memory_read_upstream(MemoryStore *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    Py_RETURN_NONE;
}

static PyObject *memory_trim(MemoryStore *self, PyObject *args) {
    PyObject *thread_id, *base;
    Py_ssize_t number;
    unsigned long long checksum;
    if (!PyArg_ParseTuple(args, "OnKO:trim", &thread_id, &number, &checksum, &base) ||
        check_frame(base) < 0) {
        return NULL;
    }
    PyObject *log = find_log(self, thread_id);
    Py_ssize_t index = log == NULL ? 0 : index_of(log, number);
    if (index < LOG_FRAMES || index >= PyList_GET_SIZE(log)) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    }
    PyObject *frame = PyList_GET_ITEM(log, index);
    if (frame_checksum(PyBytes_AS_STRING(frame), (size_t)PyBytes_GET_SIZE(frame)) != checksum) {
        Py_RETURN_FALSE;
    }
    PyObject *trimmed = PyLong_FromSsize_t(number - 1);
    if (trimmed == NULL || PyList_SetSlice(log, LOG_FRAMES, index, NULL) < 0) {
        Py_XDECREF(trimmed);
        return NULL;
    }
    PyList_SetItem(log, LOG_TRIMMED, trimmed);
    PyList_SetItem(log, LOG_FRAMES, Py_NewRef(base));
    Py_RETURN_TRUE;
}

static PyObject *memory_delete(MemoryStore *self, PyObject *args) {
    PyObject *thread_id;
    unsigned long long head = 0;
    if (!PyArg_ParseTuple(args, "O|K:delete", &thread_id, &head)) {
        return NULL;
    }
    PyObject *log = find_log(self, thread_id);
    if (log != NULL && head != 0 && head != head_of(log)) {
        Py_RETURN_FALSE;
    }
    if (log != NULL && PyDict_DelItem(self->logs, thread_id) == 0) {
        notice(self, thread_id, Py_None);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
}

static bool is_done(PyObject *log) {
    return PyUnicode_CompareWithASCIIString(PyList_GET_ITEM(log, LOG_STATUS), "done") == 0;
}

static PyObject *memory_is_unfinished(MemoryStore *self, PyObject *thread_id) {
    PyObject *log = find_log(self, thread_id);
    return log == NULL && PyErr_Occurred() ? NULL : PyBool_FromLong(log != NULL && !is_done(log));
}

static PyObject *memory_take(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("take", count, 3, 3) < 0) {
        return NULL;
    }
    if (!Py_IS_TYPE(args[1], Py_TYPE(self))) {
        PyErr_SetString(PyExc_TypeError, "take() needs another MemoryStore");
        return NULL;
    }
    uint64_t head = PyLong_AsUnsignedLongLong(args[2]);
    PyObject *log = PyErr_Occurred() ? NULL : find_log((MemoryStore *)args[1], args[0]);
    PyObject *own = log == NULL ? NULL : find_log(self, args[0]);
    if (own != NULL && !is_done(own) && head_of(own) != head) {
        Py_RETURN_FALSE;
    }
    if (log != NULL && PyDict_SetItem(self->logs, args[0], log) == 0) {
        notice(self, args[0], PyList_GET_ITEM(log, LOG_STATUS));
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
}

static PyObject *memory_changes(MemoryStore *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *all = PyDict_New();
    PyObject *fresh = all == NULL ? NULL : PyDict_New();
    PyObject *result = fresh == NULL ? NULL : PyTuple_New(2);
    Py_ssize_t position = 0;
    PyObject *thread_id, *log;
    while (result != NULL && self->changes == NULL &&
           PyDict_Next(self->logs, &position, &thread_id, &log)) {
        if (PyDict_SetItem(all, thread_id, PyList_GET_ITEM(log, LOG_STATUS)) < 0) {
            Py_CLEAR(result);
        }
    }
    if (result != NULL) {
        PyTuple_SET_ITEM(result, 0, PyBool_FromLong(self->changes == NULL));
        PyTuple_SET_ITEM(result, 1, self->changes == NULL ? Py_NewRef(all) : self->changes);
        self->changes = Py_NewRef(fresh);
    }
    Py_XDECREF(all);
    Py_XDECREF(fresh);
    return result;
}

static PyMethodDef memory_methods[] = {
    {"append", FASTCALL(memory_append), NULL},
    {"read", FASTCALL(memory_read), NULL},
    {"read_upstream", (PyCFunction)memory_read_upstream, METH_VARARGS, NULL},
    {"trim", (PyCFunction)memory_trim, METH_VARARGS, NULL},
    {"delete", (PyCFunction)memory_delete, METH_VARARGS, NULL},
    {"is_unfinished", (PyCFunction)memory_is_unfinished, METH_O, NULL},
    {"take", FASTCALL(memory_take), NULL},
    {"changes", (PyCFunction)memory_changes, METH_NOARGS, NULL},
    {NULL},
};

static PyType_Slot memory_slots[] = {
    {Py_tp_doc, "Specified by yaab._reference.memory.MemoryStore."},
    {Py_tp_new, memory_new},
    {Py_tp_dealloc, memory_dealloc},
    {Py_tp_methods, memory_methods},
    {0, NULL},
};

PyType_Spec memory_store_spec = {
    .name = "yaab._native.MemoryStore",
    .basicsize = sizeof(MemoryStore),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = memory_slots,
};
