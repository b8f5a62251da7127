/* yaab._native_postgres: the Postgres backend. Its SQL is in yaab/_storage/backends/postgres. */
#include "../store/connector.h"

#include "commit.h"
#include "run.h"

static int postgres_commit(void *self, Call *call, Write *writes, size_t count) {
    return commit_writes(self, call, writes, count);
}

static int take_frame(Call *call, const PGresult *rows, int row, Segment *segment) {
    enum { HEAD = 1, LEASE_LEFT, NUMBER, FRAME };
    segment->found = true;
    segment->head = (uint64_t)field_number(rows, row, HEAD);
    segment->lease_left_ms = field_number(rows, row, LEASE_LEFT);
    if (PQgetisnull(rows, row, NUMBER)) { /* a thread with no record in the range */
        return 0;
    }
    segment->first = field_number(rows, row, NUMBER);
    return segment_prepend(call, segment, field_bytes(rows, row, FRAME));
}

static int postgres_read(void *self, Call *call, Segment *segments, size_t count) {
    Parameters in = {0};
    int thread_ids = add_array(&in, TYPE_BYTEA);
    int lasts = add_array(&in, TYPE_BIGINT);
    int upstream_only = add_array(&in, TYPE_BIGINT);
    int known = add_array(&in, TYPE_BIGINT);
    for (size_t i = 0; i < count; i++) {
        push_bytes(&in, thread_ids, segments[i].thread_id);
        push_number(&in, lasts, segments[i].last);
        push_number(&in, upstream_only, segments[i].upstream);
        push_number(&in, known, (int64_t)segments[i].known);
    }
    PGresult *rows = session_query(self, call, ((Session *)self)->read, &in);
    int status = rows == NULL ? -1 : 0;
    for (int row = 0; status == 0 && row < PQntuples(rows); row++) {
        size_t index = (size_t)field_number(rows, row, 0) - 1;
        if (index < count) {
            status = take_frame(call, rows, row, &segments[index]);
        }
    }
    PQclear(rows);
    return status;
}

static void postgres_disconnect(void *self) { session_disconnect(self); }

static void postgres_free(void *self) { PyMem_Free(self); }

static const Backend BACKEND = {
    .commit = postgres_commit,
    .read = postgres_read,
    .run = postgres_run,
    .disconnect = postgres_disconnect,
    .free = postgres_free,
    .takes_nonblocking_calls = true,
};

/* Every string is borrowed from the arguments. */
static PyObject *open_connector(PyObject *module, PyObject *args) {
    Session *self = PyMem_Calloc(1, sizeof(Session));
    if (self == NULL) {
        return PyErr_NoMemory();
    }
    long long silence_ms;
    if (!PyArg_ParseTuple(args, "OLsss:open_connector", &self->pick_server, &silence_ms,
                          &self->commit_one, &self->commit, &self->read)) {
        postgres_free(self);
        return NULL;
    }
    self->silence_ms = silence_ms;
    return connector_new(module, args, &BACKEND, self);
}

/* Frees `options`. */
static PyObject *settings_from(PQconninfoOption *options) {
    PyObject *settings = PyDict_New();
    for (const PQconninfoOption *option = options; settings && option->keyword; option++) {
        if (option->val != NULL) {
            PyObject *value = PyBytes_FromString(option->val);
            if (value == NULL || PyDict_SetItemString(settings, option->keyword, value) < 0) {
                Py_CLEAR(settings);
            }
            Py_XDECREF(value);
        }
    }
    PQconninfoFree(options);
    return settings;
}

/* None if it is malformed. libpq's explanation is dropped, since it may quote the password. */
static PyObject *parse_dsn(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *dsn;
    if (!PyArg_Parse(argument, "s", &dsn)) {
        return NULL;
    }
    PQconninfoOption *options = PQconninfoParse(dsn, NULL);
    return options == NULL ? Py_NewRef(Py_None) : settings_from(options);
}

/* libpq reads the service file and the environment only as it starts to connect. The bad sslmode
 * stops it right after that, and the password keeps it from reading the password file. */
static PyObject *complete_dsn(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *keywords[] = {"dbname", "sslmode", "password", NULL};
    const char *values[] = {NULL, "do not connect", "none", NULL};
    if (!PyArg_Parse(argument, "s", &values[0])) {
        return NULL;
    }
    PGconn *refused = PQconnectStartParams(keywords, values, true);
    PQconninfoOption *options = PQconninfo(refused);
    PQfinish(refused);
    return options == NULL ? PyErr_NoMemory() : settings_from(options);
}

static PyMethodDef functions[] = {
    {"open_connector", open_connector, METH_VARARGS, NULL},
    {"parse_dsn", parse_dsn, METH_O, NULL},
    {"complete_dsn", complete_dsn, METH_O, NULL},
    {NULL},
};

CONNECTOR_MODULE(_native_postgres, functions)
