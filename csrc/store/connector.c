#include "connector.h"

#include "call.h"

enum { KEPT_BYTES = 4 << 20, REQUEST_DEPTH = 4 };

typedef struct {
    PyObject_HEAD
    const Backend *backend;
    void *state;
    PyObject *arguments;
    Pile spare; /* Fresh memory can cost a read more in page faults than the database does. */
    PyObject
        *under_way; /* the write or the read that a nonblocking call left unfinished, or NULL */
    bool busy;      /* callers take turns; this catches one who does not */
} Connector;

static void raise_failure(const Connector *self, const Call *call) {
    if (call->failure == FAILURE_RAISED || call->failure == FAILURE_WOULD_WAIT) {
        return;
    }
    if (call->failure == FAILURE_MEMORY) {
        PyErr_NoMemory();
        return;
    }
    const ConnectorModule *module = PyType_GetModuleState(Py_TYPE(self));
    PyObject *type =
        call->failure == FAILURE_CORRUPT ? module->corrupt_error : module->storage_error;
    PyObject *error = PyObject_CallFunction(
        type, "N",
        PyUnicode_DecodeUTF8(call->message, (Py_ssize_t)strlen(call->message), "replace"));
    if (error == NULL) {
        return;
    }
    if (call->failure != FAILURE_TRANSIENT ||
        PyObject_SetAttrString(error, "transient", Py_True) == 0) {
        PyErr_SetObject(type, error);
    }
    Py_DECREF(error);
}

static Call new_call(bool is_nonblocking) {
    return (Call){.is_nonblocking = is_nonblocking, .awaited = -1};
}

/* Releases the GIL, if it succeeds. `item` is the call's only write or read, or NULL. */
static int begin_call(Connector *self, Call *call, const PyObject *item) {
    if (self->busy) {
        PyErr_SetString(PyExc_RuntimeError, "the store is in use");
        return -1;
    }
    self->busy = true;
    bool drops_exchange = self->under_way != NULL && self->under_way != item;
    call->thread = PyEval_SaveThread();
    if (drops_exchange) {
        self->backend->disconnect(self->state);
    }
    return 0;
}

static int end_call(Connector *self, const Call *call, PyObject *item, int status) {
    if (self->under_way != NULL && status < 0 && call->failure == FAILURE_MEMORY) {
        self->backend->disconnect(self->state); /* It may not have got as far as the exchange. */
    }
    PyEval_RestoreThread(call->thread);
    Py_XSETREF(self->under_way, call->is_under_way ? Py_XNewRef(item) : NULL);
    self->busy = false;
    if (status < 0) {
        raise_failure(self, call);
    }
    return status;
}

#define CALL_BACKEND(self, call, item, operation, ...)                                             \
    (begin_call(self, call, item) < 0                                                              \
         ? -1                                                                                      \
         : end_call(self, call, item, (self)->backend->operation((self)->state, __VA_ARGS__)))

/* Converters for "O&". They point into immutable objects, which the call's arguments keep alive. */
static int borrow_text(PyObject *text, void *to) {
    Py_ssize_t size = 0;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    *(Bytes *)to = (Bytes){data, (size_t)size};
    return data != NULL;
}

static int borrow_optional_text(PyObject *text, void *to) {
    return text == Py_None || borrow_text(text, to);
}

static int borrow_frame(PyObject *frame, void *to) {
    if (!PyBytes_Check(frame) || PyBytes_GET_SIZE(frame) < FRAME_OVERHEAD) {
        PyErr_SetString(PyExc_TypeError, "a store takes whole frames");
        return 0;
    }
    *(Bytes *)to = (Bytes){PyBytes_AS_STRING(frame), (size_t)PyBytes_GET_SIZE(frame)};
    return 1;
}

static int take_int64(PyObject *number, void *to) {
    *(int64_t *)to = PyLong_AsLongLong(number);
    return !PyErr_Occurred();
}

static int borrow_write(PyObject *tuple, Write *write) {
    PyObject *frames;
    int if_lapsed;
    if (!PyArg_ParseTuple(tuple, "O&O!O&O&O&O&O&p|O&:commit", borrow_text, &write->thread_id,
                          &PyTuple_Type, &frames, borrow_text, &write->status, take_int64,
                          &write->step, take_int64, &write->lease_ms, borrow_text, &write->owner,
                          borrow_optional_text, &write->graph, &if_lapsed, borrow_optional_text,
                          &write->labels)) {
        return -1;
    }
    write->if_lapsed = if_lapsed;
    size_t count = write->frame_count = (size_t)PyTuple_GET_SIZE(frames);
    if (count == 0) {
        PyErr_SetString(PyExc_ValueError, "a write needs a frame");
        return -1;
    }
    Bytes *borrowed = PyMem_Calloc(count, sizeof(Bytes));
    if (borrowed == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    write->frames = borrowed;
    for (size_t i = 0; i < count; i++) {
        if (!borrow_frame(PyTuple_GET_ITEM(frames, i), &borrowed[i])) {
            return -1;
        }
    }
    write->parent = frame_parent(borrowed[0].data);
    write->head = frame_name(borrowed[count - 1].data, borrowed[count - 1].size);
    return 0;
}

static int borrow_read(PyObject *tuple, Segment *segment) {
    PyObject *last;
    int upstream;
    unsigned long long known = 0;
    if (!PyArg_ParseTuple(tuple, "O&Op|K:read", borrow_text, &segment->thread_id, &last, &upstream,
                          &known)) {
        return -1;
    }
    segment->known = known;
    segment->upstream = upstream;
    segment->last = INT64_MAX;
    return last == Py_None || take_int64(last, &segment->last) ? 0 : -1;
}

/* A private copy of the batch, and a zeroed struct for each of its items. */
static PyObject *open_batch(PyObject *sequence, size_t item_size, void **items) {
    PyObject *batch = PySequence_Tuple(sequence);
    if (batch != NULL &&
        (*items = PyMem_Calloc((size_t)PyTuple_GET_SIZE(batch), item_size)) == NULL) {
        Py_DECREF(batch);
        return PyErr_NoMemory();
    }
    return batch;
}

static PyObject *only_item(PyObject *batch) {
    return PyTuple_GET_SIZE(batch) == 1 ? PyTuple_GET_ITEM(batch, 0) : NULL;
}

/* These two set no exception if the call would have to wait. */
static PyObject *commit_batch(Connector *self, PyObject *sequence, Call *call) {
    Write *writes;
    PyObject *batch = open_batch(sequence, sizeof(Write), (void **)&writes);
    if (batch == NULL) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(batch), ready = 0;
    while (ready < count && borrow_write(PyTuple_GET_ITEM(batch, ready), &writes[ready]) == 0) {
        ready++;
    }
    bool done = ready == count && CALL_BACKEND(self, call, only_item(batch), commit, call, writes,
                                               (size_t)count) == 0;
    PyObject *accepted = done ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (accepted != NULL) {
            PyObject *verdict = writes[i].accepted ? Py_True : Py_False;
            PyList_SET_ITEM(accepted, i, Py_NewRef(writes[i].is_postponed ? Py_None : verdict));
        }
        PyMem_Free((void *)writes[i].frames);
    }
    PyMem_Free(writes);
    Py_DECREF(batch);
    return accepted;
}

static void keep_or_free(Connector *self, Segment *segment) {
    if (self->spare.data == NULL && segment->frames.capacity <= KEPT_BYTES) {
        segment_drop_frames(segment);
        self->spare = segment->frames;
    } else {
        pile_free(&segment->frames);
    }
}

static PyObject *read_batch(Connector *self, PyObject *sequence, Call *call) {
    Segment *segments;
    PyObject *batch = open_batch(sequence, sizeof(Segment), (void **)&segments);
    if (batch == NULL) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(batch), ready = 0;
    while (ready < count && borrow_read(PyTuple_GET_ITEM(batch, ready), &segments[ready]) == 0) {
        ready++;
    }
    if (count > 0) {
        segments->frames = self->spare;
        self->spare = (Pile){0};
    }
    bool done = ready == count && CALL_BACKEND(self, call, only_item(batch), read, call, segments,
                                               (size_t)count) == 0;
    PyObject *results = done ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *result = results == NULL ? NULL : segment_to_python(&segments[i]);
        if (result == NULL) {
            Py_CLEAR(results);
        } else {
            PyList_SET_ITEM(results, i, result);
        }
        keep_or_free(self, &segments[i]);
    }
    PyMem_Free(segments);
    Py_DECREF(batch);
    return results;
}

static PyObject *connector_commit(Connector *self, PyObject *sequence) {
    Call call = new_call(false);
    return commit_batch(self, sequence, &call);
}

static PyObject *connector_read(Connector *self, PyObject *sequence) {
    Call call = new_call(false);
    return read_batch(self, sequence, &call);
}

static PyObject *connector_try_nonblocking(Connector *self, PyObject *args) {
    const char *operation;
    PyObject *item;
    if (!PyArg_ParseTuple(args, "sO!:try_nonblocking", &operation, &PyTuple_Type, &item)) {
        return NULL;
    }
    if (!self->backend->takes_nonblocking_calls) {
        Py_RETURN_NONE;
    }
    PyObject *batch = PyTuple_Pack(1, item);
    if (batch == NULL) {
        return NULL;
    }
    Call call = new_call(true);
    PyObject *results =
        (strcmp(operation, "commit") == 0 ? commit_batch : read_batch)(self, batch, &call);
    Py_DECREF(batch);
    if (results != NULL || PyErr_Occurred()) {
        return results;
    }
    return call.is_under_way ? PyLong_FromLong(call.awaited) : Py_NewRef(Py_None);
}

static PyObject *connector_run(Connector *self, PyObject *args) {
    PyObject *sequence;
    int as_text = false;
    if (!PyArg_ParseTuple(args, "O|p:run", &sequence, &as_text)) {
        return NULL;
    }
    PyObject *batch = PySequence_Tuple(sequence), *results = NULL;
    Value requests = {0};
    Pile pile = {0};
    Call call = new_call(false);
    if (batch != NULL && value_borrow(batch, &requests, REQUEST_DEPTH) == 0 &&
        CALL_BACKEND(self, &call, NULL, run, &call, &requests, &pile) == 0) {
        results = results_to_python(&pile, as_text);
    }
    pile_free(&pile);
    value_free(&requests);
    Py_XDECREF(batch);
    return results;
}

static PyObject *connector_disconnect(Connector *self, PyObject *Py_UNUSED(ignored)) {
    /* A signal handler may close a saver in the middle of that saver's own call. */
    Call call = new_call(false);
    if (!self->busy && begin_call(self, &call, NULL) == 0) {
        self->backend->disconnect(self->state);
        end_call(self, &call, NULL, 0);
        pile_free(&self->spare);
        self->spare = (Pile){0};
    }
    Py_RETURN_NONE;
}

/* A password function may lead back to the store. There is no tp_clear, as there is none for a
 * tuple: something else in such a cycle can change, and so can break it. */
static int connector_traverse(Connector *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->arguments);
    return 0;
}

static void connector_dealloc(Connector *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    self->backend->disconnect(self->state);
    self->backend->free(self->state);
    Py_DECREF(self->arguments);
    Py_XDECREF(self->under_way);
    pile_free(&self->spare);
    type->tp_free(self);
    Py_DECREF(type);
}

PyObject *connector_new(PyObject *module, PyObject *arguments, const Backend *backend,
                        void *state) {
    PyTypeObject *type =
        (PyTypeObject *)((ConnectorModule *)PyModule_GetState(module))->connector_type;
    Connector *self = (Connector *)type->tp_alloc(type, 0);
    if (self == NULL) {
        backend->free(state);
        return NULL;
    }
    self->backend = backend;
    self->state = state;
    self->arguments = Py_NewRef(arguments);
    return (PyObject *)self;
}

static PyMethodDef connector_methods[] = {
    {"commit", (PyCFunction)connector_commit, METH_O, NULL},
    {"read", (PyCFunction)connector_read, METH_O, NULL},
    {"try_nonblocking", (PyCFunction)connector_try_nonblocking, METH_VARARGS, NULL},
    {"run", (PyCFunction)connector_run, METH_VARARGS, NULL},
    {"disconnect", (PyCFunction)connector_disconnect, METH_NOARGS, NULL},
    {NULL},
};

static PyType_Slot connector_slots[] = {
    {Py_tp_doc, "Specified by yaab._stores.Connector."},
    {Py_tp_dealloc, connector_dealloc},
    {Py_tp_traverse, connector_traverse},
    {Py_tp_methods, connector_methods},
    {0, NULL},
};

static PyType_Spec connector_spec = {
    .name = "yaab.Connector",
    .basicsize = sizeof(Connector),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = connector_slots,
};

static int connector_module_exec(PyObject *module) {
    ConnectorModule *state = PyModule_GetState(module);
    if ((state->storage_error = import_from(module, ".exceptions", "StorageError")) == NULL ||
        (state->corrupt_error = import_from(module, ".exceptions", "CorruptCheckpointError")) ==
            NULL ||
        (state->connector_type = PyType_FromModuleAndSpec(module, &connector_spec, NULL)) == NULL) {
        return -1;
    }
    return 0;
}

PyModuleDef_Slot connector_module_slots[] = {{Py_mod_exec, connector_module_exec}, {0, NULL}};

int connector_module_traverse(PyObject *module, visitproc visit, void *arg) {
    ConnectorModule *state = PyModule_GetState(module);
    Py_VISIT(state->connector_type);
    Py_VISIT(state->storage_error);
    Py_VISIT(state->corrupt_error);
    return 0;
}

void connector_module_free(void *module) {
    ConnectorModule *state = PyModule_GetState(module);
    Py_CLEAR(state->connector_type);
    Py_CLEAR(state->storage_error);
    Py_CLEAR(state->corrupt_error);
}
