/* yaab._native_sqlite: the SQLite backend. yaab/_reference/sqlite.py specifies it, with reasons. */
#include "../store/connector.h"
#include "run.h"
#include "threads.h"

static const char *const NAMES[STATEMENT_COUNT] = {
    [SETTINGS] = "settings",
    [BEGIN_READ] = "begin_read",
    [BEGIN_WRITE] = "begin_write",
    [CHECK_SCHEMA] = "check_schema",
    [COMMIT] = "commit",
    [FIND_THREAD] = "find_thread",
    [FIND_BY_STATUS] = "find_by_status",
    [ADD_THREAD] = "add_thread",
    [MOVE_HEAD] = "move_head",
    [RELIST] = "relist",
    [ADD_RECORD] = "add_record",
    [READ_RECORDS] = "read_records",
    [HAS_UPSTREAM] = "has_upstream",
    [READ_UPSTREAM] = "read_upstream",
};

/* Borrowed from a tuple of (name, SQL). */
static const char *find_statement(PyObject *statements, const char *wanted) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(statements); i++) {
        PyObject *pair = PyTuple_GET_ITEM(statements, i), *name = PyTuple_GetItem(pair, 0);
        const char *text = name == NULL ? NULL : PyUnicode_AsUTF8(name);
        if (text == NULL) {
            return NULL;
        }
        if (strcmp(text, wanted) == 0) {
            return PyArg_ParseTuple(pair, "Us:statement", &name, &text) ? text : NULL;
        }
    }
    PyErr_Format(PyExc_ValueError, "there is no statement named %s", wanted);
    return NULL;
}

static void sqlite_free(void *state) {
    Sqlite *self = state;
    sqlite3_free(self->path);
    sqlite3_free(self->lock_path);
    PyMem_Free(self);
}

static const Backend BACKEND = {
    .commit = sqlite_commit,
    .read = sqlite_read,
    .run = sqlite_run,
    .disconnect = sqlite_disconnect,
    .free = sqlite_free,
};

static PyObject *open_connector(PyObject *module, PyObject *args) {
    PyObject *path, *statements;
    if (!PyArg_ParseTuple(args, "O&O!:open_connector", PyUnicode_FSConverter, &path, &PyTuple_Type,
                          &statements)) {
        return NULL;
    }
    Sqlite *self = PyMem_Malloc(sizeof(Sqlite));
    if (self != NULL) {
        *self = (Sqlite){
            .path = sqlite3_mprintf("%s", PyBytes_AS_STRING(path)),
            .lock_path = sqlite3_mprintf("%s-lock", PyBytes_AS_STRING(path)),
            .lock_file = -1,
        };
    }
    Py_DECREF(path);
    if (self == NULL) {
        return PyErr_NoMemory();
    }
    bool is_well = self->path != NULL && self->lock_path != NULL;
    if (!is_well) {
        PyErr_NoMemory();
    }
    for (int i = 0; is_well && i < STATEMENT_COUNT; i++) {
        is_well = (self->sql[i] = find_statement(statements, NAMES[i])) != NULL;
    }
    if (!is_well) {
        sqlite_free(self);
        return NULL;
    }
    return connector_new(module, args, &BACKEND, self);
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
    {"open_connector", open_connector, METH_VARARGS, NULL},
    {"shares_library", shares_library, METH_O, NULL},
    {NULL},
};

CONNECTOR_MODULE(_native_sqlite, functions)
