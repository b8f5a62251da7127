/* The Driver type of yaab/_stores.py, which each database extension compiles in and puts in front
 * of its Backend. */
#ifndef YAAB_STORE_H
#define YAAB_STORE_H

#include "backend.h"

/* Takes over `state`, even when it fails. Keeps the tuple `arguments` alive, so that `state` can
 * borrow from it. */
PyObject *store_new(PyObject *module, PyObject *arguments, const Backend *backend, void *state);

typedef struct {
    PyObject *store_type;
    PyObject *storage_error;
    PyObject *corrupt_error;
} StoreModule;

extern PyModuleDef_Slot store_module_slots[];
int store_module_traverse(PyObject *module, visitproc visit, void *arg);
void store_module_free(void *module);

/* Defines the extension module yaab.<name>. */
#define STORE_MODULE(name, functions)                                                              \
    static PyModuleDef definition = {                                                              \
        PyModuleDef_HEAD_INIT,         .m_name = #name,                                            \
        .m_size = sizeof(StoreModule), .m_methods = (functions),                                   \
        .m_slots = store_module_slots, .m_traverse = store_module_traverse,                        \
        .m_free = store_module_free,                                                               \
    };                                                                                             \
    PyMODINIT_FUNC PyInit_##name(void) { return PyModuleDef_Init(&definition); }

#endif
