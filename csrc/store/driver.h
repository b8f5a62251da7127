/* The Driver type of yaab/_stores.py, which each database extension compiles in and puts in front
 * of its Backend. */
#ifndef YAAB_DRIVER_H
#define YAAB_DRIVER_H

#include "backend.h"

/* Takes over `state`, even when it fails. Keeps the tuple `arguments` alive, so that `state` can
 * borrow from it. */
PyObject *driver_new(PyObject *module, PyObject *arguments, const Backend *backend, void *state);

typedef struct {
    PyObject *driver_type;
    PyObject *storage_error;
    PyObject *corrupt_error;
} DriverModule;

extern PyModuleDef_Slot driver_module_slots[];
int driver_module_traverse(PyObject *module, visitproc visit, void *arg);
void driver_module_free(void *module);

/* Defines the extension module yaab.<name>. */
#define DRIVER_MODULE(name, functions)                                                             \
    static PyModuleDef definition = {                                                              \
        PyModuleDef_HEAD_INIT,          .m_name = #name,                                           \
        .m_size = sizeof(DriverModule), .m_methods = (functions),                                  \
        .m_slots = driver_module_slots, .m_traverse = driver_module_traverse,                      \
        .m_free = driver_module_free,                                                              \
    };                                                                                             \
    PyMODINIT_FUNC PyInit_##name(void) { return PyModuleDef_Init(&definition); }

#endif
