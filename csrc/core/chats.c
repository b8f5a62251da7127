#include "chats.h"

enum { REMEMBERED_CLASSES = 4, LOOK_AHEAD = 8 };

/* Classes whose instances have their id in their __dict__, if that has one. */
typedef struct {
    PyObject *classes[REMEMBERED_CLASSES]; /* owned */
    size_t count;
} PlainClasses;

static bool has_plain_id(const Core *core, PlainClasses *plain, PyTypeObject *type) {
    for (size_t i = 0; i < REMEMBERED_CLASSES; i++) {
        if (plain->classes[i] == (PyObject *)type) {
            return true;
        }
    }
    PyObject *member = _PyType_Lookup(type, core->id_name);
    if (type->tp_dictoffset == 0 || (member != NULL && Py_TYPE(member)->tp_descr_set != NULL) ||
        _PyType_Lookup(type, core->getattribute) !=
            _PyType_Lookup(&PyBaseObject_Type, core->getattribute)) {
        return false;
    }
    Py_XSETREF(plain->classes[plain->count % REMEMBERED_CLASSES], Py_NewRef(type));
    plain->count++;
    return true;
}

/* NULL with no exception if it has none. */
static PyObject *id_of(const Core *core, PlainClasses *plain, PyObject *message) {
    PyObject *id = NULL;
    if (PyDict_Check(message)) {
        return PyDict_CheckExact(message)
                   ? Py_XNewRef(PyDict_GetItemWithError(message, core->id_name))
                   : PyObject_CallMethodOneArg(message, core->get_name, core->id_name);
    }
    if (has_plain_id(core, plain, Py_TYPE(message))) {
        PyObject *fields = PyObject_GenericGetDict(message, NULL);
        id = fields == NULL ? NULL : Py_XNewRef(PyDict_GetItemWithError(fields, core->id_name));
        Py_XDECREF(fields);
    }
    if (id == NULL && !PyErr_Occurred()) {
        PyObject_GetOptionalAttr(message, core->id_name, &id);
    }
    return id;
}

static int note_place(PyObject *places, PyObject *wanted, PyObject *id, Py_ssize_t index) {
    int is_wanted = PySet_Contains(wanted, id);
    if (is_wanted <= 0) {
        return is_wanted;
    }
    PyObject *place = PyLong_FromSsize_t(index);
    int status = place == NULL ? -1 : PyDict_SetItem(places, id, place);
    Py_XDECREF(place);
    return status;
}

PyObject *find_messages(const Core *core, PyObject *messages, PyObject *wanted) {
    PyObject *places = PyDict_New();
    PlainClasses plain = {0};
    for (Py_ssize_t i = 0; places != NULL && i < PyList_GET_SIZE(messages); i++) {
        if (i + LOOK_AHEAD < PyList_GET_SIZE(messages)) {
            __builtin_prefetch(PyList_GET_ITEM(messages, i + LOOK_AHEAD));
        }
        PyObject *message = Py_NewRef(PyList_GET_ITEM(messages, i));
        PyObject *id = id_of(core, &plain, message);
        if (id == NULL ? PyErr_Occurred() != NULL : note_place(places, wanted, id, i) < 0) {
            Py_CLEAR(places);
        }
        Py_XDECREF(id);
        Py_DECREF(message);
    }
    for (size_t i = 0; i < REMEMBERED_CLASSES; i++) {
        Py_XDECREF(plain.classes[i]);
    }
    return places;
}
