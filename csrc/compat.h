/* Python.h, plus what newer versions of CPython have and older ones lack. */
#ifndef YAAB_COMPAT_H
#define YAAB_COMPAT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyErr_GetRaisedException(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static inline void PyErr_SetRaisedException(PyObject *error) {
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
}
#endif

#if PY_VERSION_HEX < 0x030D0000
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#endif

/* What `from source import name` would give in `importer`, as a new reference. A source such as
 * ".exceptions" is in the importer's own package, whatever that is called. Others need no importer.
 */
static inline PyObject *import_from(PyObject *importer, const char *source, const char *name) {
    int level = source[0] == '.';
    PyObject *globals = level > 0 ? PyModule_GetDict(importer) : NULL;
    PyObject *imported = PyImport_ImportModuleLevel(source + level, globals, NULL, NULL, level);
    if (imported == NULL) {
        return NULL;
    }
    PyObject *found = PyObject_GetAttrString(imported, name);
    Py_DECREF(imported);
    return found;
}

/* For METH_FASTCALL functions. */
static inline int check_argument_count(const char *function, Py_ssize_t given, Py_ssize_t least,
                                       Py_ssize_t most) {
    if (given < least || given > most) {
        PyErr_Format(PyExc_TypeError, "%s() takes %zd arguments, not %zd", function, most, given);
        return -1;
    }
    return 0;
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

#endif
