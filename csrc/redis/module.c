/* yaab._native_redis: the Redis backend. */
#include "../store/connector.h"
#include "redis.h"

static void redis_disconnect(void *state) {
    Redis *self = state;
    cluster_disconnect(&self->cluster);
    batch_clear(&self->batch);
}

static int connect_home(Redis *self, Call *call) {
    /* A fork that skipped Python's hooks left us with the parent's sockets. */
    pid_t pid = getpid();
    if (self->pid != pid) {
        self->pid = pid;
        redis_disconnect(self);
    }
    return self->batch.is_under_way ? 0 : cluster_connect(&self->cluster, call, self->cluster.home);
}

static int enter(Redis *self, Call *call) {
    if (connect_home(self, call) < 0) {
        return -1;
    }
    return self->batch.is_under_way ? 0 : clock_sync(self, call);
}

static int leave(Redis *self, int status) {
    if (!self->batch.is_under_way) {
        batch_clear(&self->batch);
    }
    return status;
}

static int redis_commit(void *self, Call *call, Write *writes, size_t count) {
    return leave(self, enter(self, call) < 0 ? -1 : writes_commit(self, call, writes, count));
}

static int redis_read(void *self, Call *call, Segment *segments, size_t count) {
    return leave(self, enter(self, call) < 0 ? -1 : reads_run(self, call, segments, count));
}

static int redis_run(void *self, Call *call, const Value *requests, Pile *results) {
    if (is_word(value_at(requests, 0), "heard")) {
        return messages_take(&((Redis *)self)->cluster, call, results);
    }
    return connect_home(self, call) < 0 ? -1 : requests_run(self, call, requests, results);
}

static void redis_free(void *state) {
    Redis *self = state;
    cluster_free(&self->cluster);
    batch_free(&self->batch);
    Py_XDECREF(self->settings.tls.system_ca_file);
    Py_XDECREF(self->settings.tls.system_ca_folder);
    PyMem_Free(self);
}

static const Backend BACKEND = {
    .commit = redis_commit,
    .read = redis_read,
    .run = redis_run,
    .disconnect = redis_disconnect,
    .free = redis_free,
    .takes_nonblocking_calls = true,
};

/* Converters for "O&". Only tuples are taken, since what we point into must not change. */
static int borrow_bytes(PyObject *bytes, void *to) {
    char *data = NULL;
    Py_ssize_t size = 0;
    int status = PyBytes_AsStringAndSize(bytes, &data, &size);
    *(Bytes *)to = (Bytes){data, (size_t)size};
    return status == 0;
}

static int take_path(PyObject *paths, const char *name, PyObject **to) {
    PyObject *path = PyObject_GetAttrString(paths, name);
    int taken = path != NULL && (path == Py_None || PyUnicode_FSConverter(path, (void *)to));
    Py_XDECREF(path);
    return taken;
}

/* A wheel's own OpenSSL would look where the system that built it keeps them, so ask Python. */
static int find_system_authorities(TlsSettings *tls) {
    PyObject *find = import_from(NULL, "ssl", "get_default_verify_paths");
    PyObject *paths = find == NULL ? NULL : PyObject_CallNoArgs(find);
    int found = paths != NULL && take_path(paths, "cafile", &tls->system_ca_file) &&
                take_path(paths, "capath", &tls->system_ca_folder);
    Py_XDECREF(paths);
    Py_XDECREF(find);
    return found;
}

static int borrow_tls(PyObject *tuple, void *to) {
    Settings *settings = to;
    TlsSettings *tls = &settings->tls;
    settings->uses_tls = tuple != Py_None;
    return tuple == Py_None ||
           (PyArg_ParseTuple(tuple, "zzzzzzzipp:tls", &tls->ca_file, &tls->ca_folder, &tls->ca_text,
                             &tls->certificate_file, &tls->key_file, &tls->key_password,
                             &tls->ciphers, &tls->min_version, &tls->checks_certificate,
                             &tls->checks_host) &&
            find_system_authorities(tls));
}

static int borrow_scripts(PyObject *tuple, void *to) {
    Script *scripts = to;
    for (int i = 0; i < SCRIPT_COUNT; i++) {
        PyObject *pair = PyTuple_GetItem(tuple, i);
        if (pair == NULL || !PyArg_ParseTuple(pair, "O&O&:script", borrow_bytes, &scripts[i].digest,
                                              borrow_bytes, &scripts[i].source)) {
            return 0;
        }
    }
    return 1;
}

static int take_seeds(PyObject *tuple, void *to) {
    Cluster *cluster = to;
    Py_ssize_t i = 0;
    do {
        PyObject *pair = PyTuple_GetItem(tuple, i);
        Bytes host;
        int port;
        if (pair == NULL || !PyArg_ParseTuple(pair, "O&i:address", borrow_bytes, &host, &port)) {
            return 0;
        }
        Node *node = cluster_node(cluster, host, port);
        if (node == NULL) {
            PyErr_NoMemory();
            return 0;
        }
        node->is_seed = true;
    } while (++i < PyTuple_GET_SIZE(tuple));
    cluster->home = cluster->nodes;
    return 1;
}

static PyObject *open_connector(PyObject *module, PyObject *args) {
    Redis *self = PyMem_Calloc(1, sizeof(Redis));
    if (self == NULL) {
        return PyErr_NoMemory();
    }
    Settings *settings = &self->settings;
    self->cluster.settings = settings;
    choose_buckets(self->buckets);
    if (!PyArg_ParseTuple(args, "O&LzO&OO&O&O&LL:open_connector", take_seeds, &self->cluster,
                          &settings->database, &settings->client_name, borrow_tls, settings,
                          &settings->login, borrow_scripts, self->scripts, borrow_bytes,
                          &self->prefix, borrow_bytes, &self->upstream_prefix, &self->ttl_ms,
                          &settings->patience_ms)) {
        redis_free(self);
        return NULL;
    }
    return connector_new(module, args, &BACKEND, self);
}

static PyObject *bucket_tags(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    Bucket buckets[BUCKET_COUNT] = {0};
    choose_buckets(buckets);
    PyObject *tags = PyTuple_New(BUCKET_COUNT);
    for (int i = 0; tags != NULL && i < BUCKET_COUNT; i++) {
        PyObject *tag = PyUnicode_FromString(buckets[i].tag);
        if (tag == NULL) {
            Py_CLEAR(tags);
        } else {
            PyTuple_SET_ITEM(tags, i, tag);
        }
    }
    return tags;
}

static PyObject *bucket_number(PyObject *Py_UNUSED(module), PyObject *argument) {
    Py_ssize_t size;
    const char *thread_id = PyUnicode_AsUTF8AndSize(argument, &size);
    if (thread_id == NULL) {
        return NULL;
    }
    return PyLong_FromUnsignedLong(hash_thread_id((Bytes){thread_id, (size_t)size}) % BUCKET_COUNT);
}

static PyObject *read_row(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2) {
        PyErr_SetString(PyExc_TypeError, "read_row takes a field and the time");
        return NULL;
    }
    Py_ssize_t size;
    const char *field = PyUnicode_AsUTF8AndSize(args[0], &size);
    int64_t now_ms = field == NULL ? -1 : PyLong_AsLongLong(args[1]);
    if (field == NULL || (now_ms == -1 && PyErr_Occurred())) {
        return NULL;
    }
    Row row;
    if (!parse_row((Bytes){field, (size_t)size}, now_ms, &row)) {
        row = (Row){.owner = LITERAL("")};
    }
    return Py_BuildValue("(s#LLL)", row.owner.data, (Py_ssize_t)row.owner.size, (long long)row.step,
                         (long long)row.written_ms, (long long)row.lease_left_ms);
}

static PyMethodDef functions[] = {
    {"read_row", (PyCFunction)(void (*)(void))read_row, METH_FASTCALL, NULL},
    {"bucket_number", bucket_number, METH_O, NULL},
    {"bucket_tags", bucket_tags, METH_NOARGS, NULL},
    {"open_connector", open_connector, METH_VARARGS, NULL},
    {NULL},
};

CONNECTOR_MODULE(_native_redis, functions)
