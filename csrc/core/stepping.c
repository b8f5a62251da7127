#include "stepping.h"

typedef struct {
    PyObject_HEAD
    Core *core;
    PyObject *work;
    PyObject *variable;
    PyObject *value;
} Stepping;

static PyObject *stepping_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"", "", "", NULL};
    PyObject *work, *variable, *value;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!O:Stepping", names, &PyGen_Type, &work,
                                     &PyContextVar_Type, &variable, &value)) {
        return NULL;
    }
    Stepping *self = (Stepping *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->core = PyType_GetModuleState(type);
        self->work = Py_NewRef(work);
        self->variable = Py_NewRef(variable);
        self->value = Py_NewRef(value);
    }
    return (PyObject *)self;
}

/* There is no tp_clear: a cycle through this also goes through the generator or the value. */
static int stepping_traverse(Stepping *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->work);
    Py_VISIT(self->variable);
    Py_VISIT(self->value);
    return 0;
}

static void stepping_dealloc(Stepping *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->work);
    Py_XDECREF(self->variable);
    Py_XDECREF(self->value);
    type->tp_free(self);
    Py_DECREF(type);
}

/* Returns `result`, or keeps the exception that came in its place. Takes over both arguments. */
static PyObject *end_step(const Stepping *self, PyObject *token, PyObject *result) {
    PyObject *error = result == NULL ? PyErr_GetRaisedException() : NULL;
    if (PyContextVar_Reset(self->variable, token) < 0) {
        Py_CLEAR(result);
        Py_XDECREF(error);
    } else if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    Py_DECREF(token);
    return result;
}

static PyObject *stepping_send(Stepping *self, PyObject *outcome) {
    PyObject *token = PyContextVar_Set(self->variable, self->value);
    return token == NULL
               ? NULL
               : end_step(self, token,
                          PyObject_CallMethodOneArg(self->work, self->core->send_name, outcome));
}

static PyObject *stepping_next(Stepping *self) { return stepping_send(self, Py_None); }

static PyObject *stepping_throw(Stepping *self, PyObject *args) {
    PyObject *method = PyObject_GetAttr(self->work, self->core->throw_name);
    PyObject *token = method == NULL ? NULL : PyContextVar_Set(self->variable, self->value);
    PyObject *need =
        token == NULL ? NULL : end_step(self, token, PyObject_Call(method, args, NULL));
    Py_XDECREF(method);
    return need;
}

/* `name` is a C string. */
static PyObject *get_from_work(Stepping *self, void *name) {
    return PyObject_GetAttrString(self->work, name);
}

static PyMethodDef stepping_methods[] = {
    {"send", (PyCFunction)stepping_send, METH_O, NULL},
    {"throw", (PyCFunction)stepping_throw, METH_VARARGS, NULL},
    {NULL},
};

static PyGetSetDef stepping_getset[] = {
    {"close", (getter)get_from_work, NULL, NULL, "close"},
    {"gi_frame", (getter)get_from_work, NULL, NULL, "gi_frame"},
    {"gi_running", (getter)get_from_work, NULL, NULL, "gi_running"},
    {"gi_suspended", (getter)get_from_work, NULL, NULL, "gi_suspended"},
    {NULL},
};

static PyType_Slot stepping_slots[] = {
    {Py_tp_new, stepping_new},           {Py_tp_dealloc, stepping_dealloc},
    {Py_tp_traverse, stepping_traverse}, {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, stepping_next},     {Py_tp_methods, stepping_methods},
    {Py_tp_getset, stepping_getset},     {0, NULL},
};

PyType_Spec stepping_spec = {
    .name = "yaab._native.Stepping",
    .basicsize = sizeof(Stepping),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = stepping_slots,
};
