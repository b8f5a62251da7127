#include "memory.h"

#include "../layout.h"

typedef struct {
    PyObject_HEAD
    PyObject *logs; /* from thread id to a list of frames that is never empty */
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

static uint64_t head_of(PyObject *log) {
    PyObject *last = PyList_GET_ITEM(log, PyList_GET_SIZE(log) - 1);
    return frame_name(PyBytes_AS_STRING(last), (size_t)PyBytes_GET_SIZE(last));
}

static PyObject *start_log(MemoryStore *self, PyObject *thread_id, PyObject *frame) {
    /* Allocating can run a finalizer and let a rival in, so the insertion decides. */
    PyObject *log = PyList_New(1);
    if (log == NULL) {
        return NULL;
    }
    PyList_SET_ITEM(log, 0, Py_NewRef(frame));
    PyObject *kept = PyDict_SetDefault(self->logs, thread_id, log);
    PyObject *accepted = kept == NULL ? NULL : PyBool_FromLong(kept == log);
    Py_DECREF(log);
    return accepted;
}

static PyObject *memory_append(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("append", count, 4, 4) < 0) {
        return NULL;
    }
    PyObject *frame = args[1];
    if (!PyBytes_CheckExact(frame) || PyBytes_GET_SIZE(frame) < FRAME_OVERHEAD) {
        PyErr_SetString(PyExc_TypeError, "a store takes whole frames");
        return NULL;
    }
    PyObject *log = find_log(self, args[0]);
    if (log == NULL && PyErr_Occurred()) {
        return NULL;
    }
    if (frame_parent(PyBytes_AS_STRING(frame)) != (log == NULL ? 0 : head_of(log))) {
        Py_RETURN_FALSE;
    }
    if (log == NULL) {
        return start_log(self, args[0], frame);
    }
    return PyList_Append(log, frame) < 0 ? NULL : Py_NewRef(Py_True);
}

static bool is_full(PyObject *frame) {
    return frame_is_full(PyBytes_AS_STRING(frame), (size_t)PyBytes_GET_SIZE(frame));
}

static PyObject *memory_read(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("read", count, 1, 2) < 0) {
        return NULL;
    }
    Py_ssize_t last = count > 1 && args[1] != Py_None ? PyLong_AsSsize_t(args[1]) : PY_SSIZE_T_MAX;
    PyObject *log = last == -1 && PyErr_Occurred() ? NULL : find_log(self, args[0]);
    if (log == NULL) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    last = Py_MAX(0, Py_MIN(last, PyList_GET_SIZE(log)));
    Py_ssize_t start = Py_MAX(0, last - 1);
    while (start > 0 && !is_full(PyList_GET_ITEM(log, start))) {
        start--;
    }
    unsigned long long head = head_of(log);
    Py_INCREF(log);
    PyObject *frames = PyList_GetSlice(log, start, last);
    Py_DECREF(log);
    return Py_BuildValue("(NnKi)", frames, start + 1, head, 0);
}

static PyObject *memory_delete(MemoryStore *self, PyObject *thread_id) {
    if (find_log(self, thread_id) != NULL) {
        PyDict_DelItem(self->logs, thread_id);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *memory_take(MemoryStore *self, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("take", count, 2, 2) < 0) {
        return NULL;
    }
    if (!Py_IS_TYPE(args[1], Py_TYPE(self))) {
        PyErr_SetString(PyExc_TypeError, "take() needs another MemoryStore");
        return NULL;
    }
    PyObject *log = find_log((MemoryStore *)args[1], args[0]);
    if (log != NULL) {
        PyDict_SetItem(self->logs, args[0], log);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef memory_methods[] = {
    {"append", FASTCALL(memory_append), NULL},
    {"read", FASTCALL(memory_read), NULL},
    {"delete", (PyCFunction)memory_delete, METH_O, NULL},
    {"take", FASTCALL(memory_take), NULL},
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
