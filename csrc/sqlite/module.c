/* yaab._native_sqlite: the SQLite backend. yaab/_reference/sqlite.py specifies it, with reasons. */
#include "../store/store.h"
#include "threads.h"

static void sqlite_free(void *state) {
    Sqlite *self = state;
    sqlite3_free(self->path);
    sqlite3_free(self->lock_path);
    sqlite3_free(self->schema);
    PyMem_Free(self);
}

static const Backend BACKEND = {
    .connect = sqlite_connect,
    .commit = sqlite_commit,
    .read = sqlite_read,
    .list = sqlite_list,
    .trim = sqlite_trim,
    .erase = sqlite_erase,
    .disconnect = sqlite_disconnect,
    .free = sqlite_free,
};

static PyObject *open_store(PyObject *module, PyObject *args) {
    PyObject *path;
    const char *schema;
    if (!PyArg_ParseTuple(args, "O&s:open_store", PyUnicode_FSConverter, &path, &schema)) {
        return NULL;
    }
    Sqlite *self = PyMem_Malloc(sizeof(Sqlite));
    if (self != NULL) {
        *self = (Sqlite){
            .path = sqlite3_mprintf("%s", PyBytes_AS_STRING(path)),
            .lock_path = sqlite3_mprintf("%s-lock", PyBytes_AS_STRING(path)),
            .schema = sqlite3_mprintf("%s", schema),
            .lock_file = -1,
        };
    }
    Py_DECREF(path);
    if (self != NULL && (self->path == NULL || self->lock_path == NULL || self->schema == NULL)) {
        sqlite_free(self);
        self = NULL;
    }
    return self == NULL ? PyErr_NoMemory() : store_new(module, args, &BACKEND, self);
}

static _Thread_local bool saw_connection;

static int notice_connection(void *Py_UNUSED(db), void *Py_UNUSED(error), void *Py_UNUSED(api)) {
    saw_connection = true;
    return SQLITE_OK;
}

/* Whether calling `connect` opens a connection in the copy of SQLite that we are linked to. */
static PyObject *shares_library(PyObject *Py_UNUSED(module), PyObject *connect) {
    void (*hook)(void) = (void (*)(void))notice_connection;
    saw_connection = false;
    sqlite3_auto_extension(hook);
    PyObject *result = PyObject_CallNoArgs(connect);
    sqlite3_cancel_auto_extension(hook);
    Py_XDECREF(result);
    return result == NULL ? NULL : PyBool_FromLong(saw_connection);
}

static PyMethodDef functions[] = {
    {"open_store", open_store, METH_VARARGS, NULL},
    {"shares_library", shares_library, METH_O, NULL},
    {NULL},
};

STORE_MODULE(_native_sqlite, functions)
