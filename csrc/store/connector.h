/* The Connector type of yaab/_stores.py, which each database extension compiles in and puts in
 * front of its Backend. */
#ifndef YAAB_CONNECTOR_H
#define YAAB_CONNECTOR_H

#include "backend.h"

/* Takes over `state`, even when it fails. Keeps the tuple `arguments` alive, so that `state` can
 * borrow from it. */
PyObject *connector_new(PyObject *module, PyObject *arguments, const Backend *backend, void *state);

typedef struct {
    PyObject *connector_type;
    PyObject *storage_error;
    PyObject *corrupt_error;
} ConnectorModule;

extern PyModuleDef_Slot connector_module_slots[];
int connector_module_traverse(PyObject *module, visitproc visit, void *arg);
void connector_module_free(void *module);

/* Defines the extension module yaab.<name>. */
#define CONNECTOR_MODULE(name, functions)                                                          \
    static PyModuleDef definition = {                                                              \
        PyModuleDef_HEAD_INIT,                                                                     \
        .m_name = #name,                                                                           \
        .m_size = sizeof(ConnectorModule),                                                         \
        .m_methods = (functions),                                                                  \
        .m_slots = connector_module_slots,                                                         \
        .m_traverse = connector_module_traverse,                                                   \
        .m_free = connector_module_free,                                                           \
    };                                                                                             \
    PyMODINIT_FUNC PyInit_##name(void) { return PyModuleDef_Init(&definition); }

#endif
