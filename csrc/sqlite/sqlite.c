/* yaab._native_sqlite: the SQLite backend. yaab/_reference/sqlite.py specifies it, with reasons. */
#include "../store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <time.h>

/* How long one call waits for other processes. The saver then calls again. */
enum { WAIT_MS = 50, LOCK_POLL_US = 200 };
enum { SEQUENCE_BITS = 32 };

typedef enum {
    BEGIN_READ,
    BEGIN_WRITE,
    COMMIT,
    FIND_THREAD,
    ADD_THREAD,
    MOVE_HEAD,
    MOVE_HEAD_AND_STATUS,
    LIST_THREADS,
    LIST_BY_STATUS,
    ERASE_THREAD,
    ADD_RECORD,
    READ_RECORDS,
    REPLACE_RECORD,
    ERASE_RECORDS,
    FIND_UPSTREAM,
    /* These are prepared once upstream's table is known to exist. */
    READ_UPSTREAM,
    ERASE_UPSTREAM,
    STATEMENT_COUNT,
} Statement;

#define SET_HEAD                                                                                   \
    "sequence = ?2, head = ?3, step = ?4, updated_at = ?5, lease_until = ?6, owner = ?7"
#define LIST "SELECT thread_id, status, owner, step, updated_at, lease_until FROM yaab_threads"

static const char *const STATEMENTS[] = {
    [BEGIN_READ] = "BEGIN",
    [BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [FIND_THREAD] = "SELECT id, sequence, head, lease_until, status = ?2 FROM yaab_threads WHERE "
                    "thread_id = ?1",
    [ADD_THREAD] = "INSERT INTO yaab_threads (thread_id, sequence, head, step, updated_at,"
                   " lease_until, owner, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    /* Assigning the status rewrites a page of its index, even if it stays the same. */
    [MOVE_HEAD] = "UPDATE yaab_threads SET " SET_HEAD " WHERE id = ?1",
    [MOVE_HEAD_AND_STATUS] = "UPDATE yaab_threads SET " SET_HEAD ", status = ?8 WHERE id = ?1",
    [LIST_THREADS] = LIST " WHERE thread_id >= ?1 AND thread_id IS NOT ?2 ORDER BY 1 LIMIT ?3",
    [LIST_BY_STATUS] =
        LIST " WHERE status = ?4 AND thread_id >= ?1 AND thread_id IS NOT ?2 ORDER BY 1 LIMIT ?3",
    [ERASE_THREAD] = "DELETE FROM yaab_threads WHERE id = ?",
    [ADD_RECORD] = "INSERT INTO yaab_records (key, frame) VALUES (?, ?)",
    [READ_RECORDS] = "SELECT key, frame FROM yaab_records WHERE key BETWEEN ? AND ?"
                     " ORDER BY key DESC",
    [REPLACE_RECORD] =
        "UPDATE yaab_records SET frame = ?2 WHERE key = ?1 AND substr(frame, -8) = ?3",
    [ERASE_RECORDS] = "DELETE FROM yaab_records WHERE key BETWEEN ? AND ?",
    [FIND_UPSTREAM] = "SELECT count(*) = 3 FROM pragma_table_info('checkpoints')"
                      " WHERE name IN ('thread_id', 'step', 'blob')",
    [READ_UPSTREAM] = "SELECT step, blob FROM checkpoints WHERE thread_id = ? AND step <= ?"
                      " ORDER BY step DESC LIMIT 1",
    [ERASE_UPSTREAM] = "DELETE FROM checkpoints WHERE thread_id = ?",
};

typedef struct {
    char *path;
    char *lock_path;
    char *schema;
    sqlite3 *db; /* NULL while disconnected */
    sqlite3_stmt *statements[STATEMENT_COUNT];
    int lock_file; /* -1 until the first write */
} Sqlite;

typedef struct {
    int64_t id; /* 0 if the thread is unknown */
    int64_t sequence;
    uint64_t head;
    int64_t lease_until;
    bool has_status; /* the one that it was looked up with */
} Thread;

static int fail(const Sqlite *self, Call *call) {
    int code = sqlite3_errcode(self->db);
    Failure failure = code == SQLITE_BUSY || code == SQLITE_PROTOCOL ? FAILURE_TRANSIENT
                      : code == SQLITE_CORRUPT                       ? FAILURE_CORRUPT
                      : code == SQLITE_NOMEM                         ? FAILURE_MEMORY
                                                                     : FAILURE_PERMANENT;
    return call_fail(call, failure, "%s", sqlite3_errmsg(self->db));
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int lock_writers(Sqlite *self, Call *call) {
    if (self->lock_file < 0) {
        self->lock_file = open(self->lock_path, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
    }
    for (int waited = 0; self->lock_file >= 0; waited += LOCK_POLL_US) {
        if (flock(self->lock_file, LOCK_EX | LOCK_NB) == 0) {
            return 0;
        }
        if (errno != EWOULDBLOCK) {
            break;
        }
        if (waited >= WAIT_MS * 1000) {
            return call_fail(call, FAILURE_TRANSIENT, "database is locked");
        }
        nanosleep(&(struct timespec){.tv_nsec = LOCK_POLL_US * 1000L}, NULL);
    }
    return call_fail(call, FAILURE_PERMANENT, "cannot use the lock file: %s", strerror(errno));
}

static void sqlite_disconnect(void *state) {
    Sqlite *self = state;
    for (int i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(self->statements[i]);
        self->statements[i] = NULL;
    }
    sqlite3_close(self->db);
    self->db = NULL;
    if (self->lock_file >= 0) {
        close(self->lock_file);
        self->lock_file = -1;
    }
}

static int prepare_statements(Sqlite *self, Statement end) {
    int code = SQLITE_OK;
    for (Statement i = 0; code == SQLITE_OK && i < end; i++) {
        if (self->statements[i] == NULL) {
            code = sqlite3_prepare_v3(self->db, STATEMENTS[i], -1, SQLITE_PREPARE_PERSISTENT,
                                      &self->statements[i], NULL);
        }
    }
    return code;
}

static int open_database(Sqlite *self, Call *call) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(self->path, &self->db, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(self->db, WAIT_MS) != SQLITE_OK ||
        sqlite3_exec(self->db, "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON", NULL, NULL,
                     NULL) != SQLITE_OK) {
        return fail(self, call);
    }
    int code = prepare_statements(self, READ_UPSTREAM);
    if (code == SQLITE_ERROR) { /* no such table */
        if (lock_writers(self, call) < 0) {
            return -1;
        }
        code = sqlite3_exec(self->db, self->schema, NULL, NULL, NULL);
        flock(self->lock_file, LOCK_UN);
        code = code == SQLITE_OK ? prepare_statements(self, READ_UPSTREAM) : code;
    }
    return code == SQLITE_OK ? 0 : fail(self, call);
}

static int sqlite_connect(void *state, Call *call) {
    Sqlite *self = state;
    if (self->db == NULL && open_database(self, call) < 0) {
        sqlite_disconnect(self);
        return -1;
    }
    return 0;
}

/* Binding cannot fail here: the indexes exist, nothing is copied, and frames have a size limit. */
static void bind_text(sqlite3_stmt *statement, int index, Bytes text) {
    sqlite3_bind_text64(statement, index, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
}

static int64_t record_key(int64_t id, int64_t sequence) {
    return (int64_t)((uint64_t)id << SEQUENCE_BITS | (uint64_t)Py_MIN(sequence, UINT32_MAX));
}

static sqlite3_stmt *bind_records(Sqlite *self, Statement which, int64_t id, int64_t last) {
    sqlite3_stmt *statement = self->statements[which];
    sqlite3_bind_int64(statement, 1, record_key(id, 0));
    sqlite3_bind_int64(statement, 2, record_key(id, Py_MAX(last, 0)));
    return statement;
}

static int finish(const Sqlite *self, Call *call, sqlite3_stmt *statement, int code) {
    int status = code == SQLITE_ROW || code == SQLITE_DONE ? 0 : fail(self, call);
    sqlite3_reset(statement);
    return status;
}

static int execute(const Sqlite *self, Call *call, Statement which) {
    return finish(self, call, self->statements[which], sqlite3_step(self->statements[which]));
}

static int begin(Sqlite *self, Call *call, Statement how) {
    if (sqlite_connect(self, call) < 0 || (how == BEGIN_WRITE && lock_writers(self, call) < 0)) {
        return -1;
    }
    return execute(self, call, how);
}

static int end(Sqlite *self, Call *call, Statement how, int status) {
    if (status == 0) {
        status = execute(self, call, COMMIT);
    }
    if (self->db != NULL && !sqlite3_get_autocommit(self->db) &&
        sqlite3_exec(self->db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK) {
        sqlite_disconnect(self);
    }
    if (how == BEGIN_WRITE && self->lock_file >= 0) {
        flock(self->lock_file, LOCK_UN);
    }
    return status;
}

static int find_thread(Sqlite *self, Call *call, Bytes thread_id, Bytes status, Thread *thread) {
    sqlite3_stmt *statement = self->statements[FIND_THREAD];
    bind_text(statement, 1, thread_id);
    bind_text(statement, 2, status);
    int code = sqlite3_step(statement);
    *thread = (Thread){0};
    if (code == SQLITE_ROW) {
        *thread = (Thread){
            .id = sqlite3_column_int64(statement, 0),
            .sequence = (uint32_t)sqlite3_column_int64(statement, 1),
            .head = (uint64_t)sqlite3_column_int64(statement, 2),
            .lease_until = sqlite3_column_int64(statement, 3),
            .has_status = sqlite3_column_int(statement, 4) != 0,
        };
    }
    return finish(self, call, statement, code);
}

static int write_head(Sqlite *self, Call *call, Thread *thread, const Write *write, int64_t now) {
    Statement which = thread->id == 0      ? ADD_THREAD
                      : thread->has_status ? MOVE_HEAD
                                           : MOVE_HEAD_AND_STATUS;
    sqlite3_stmt *statement = self->statements[which];
    if (which == ADD_THREAD) {
        bind_text(statement, 1, write->thread_id);
    } else {
        sqlite3_bind_int64(statement, 1, thread->id);
    }
    sqlite3_bind_int64(statement, 2, thread->sequence + (int64_t)write->frame_count);
    sqlite3_bind_int64(statement, 3, (int64_t)write->head);
    sqlite3_bind_int64(statement, 4, write->step);
    sqlite3_bind_int64(statement, 5, now);
    sqlite3_bind_int64(statement, 6, now + write->lease_ms);
    bind_text(statement, 7, write->owner);
    if (which != MOVE_HEAD) {
        bind_text(statement, 8, write->status);
    }
    if (execute(self, call, which) < 0) {
        return -1;
    }
    if (which == ADD_THREAD) {
        thread->id = sqlite3_last_insert_rowid(self->db);
    }
    return 0;
}

static int apply_write(Sqlite *self, Call *call, Write *write, int64_t now) {
    Thread thread;
    if (find_thread(self, call, write->thread_id, write->status, &thread) < 0) {
        return -1;
    }
    write->accepted = thread.head == write->parent || thread.head == write->head;
    if (thread.head != write->parent) {
        return 0;
    }
    int status = write_head(self, call, &thread, write, now);
    sqlite3_stmt *statement = self->statements[ADD_RECORD];
    for (size_t i = 0; status == 0 && i < write->frame_count; i++) {
        sqlite3_bind_int64(statement, 1, record_key(thread.id, ++thread.sequence));
        sqlite3_bind_blob64(statement, 2, write->frames[i].data, write->frames[i].size,
                            SQLITE_STATIC);
        status = execute(self, call, ADD_RECORD);
    }
    return status;
}

static int sqlite_commit(void *state, Call *call, Write *writes, size_t count) {
    int status = begin(state, call, BEGIN_WRITE);
    int64_t now = now_ms();
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = apply_write(state, call, &writes[i], now);
    }
    return end(state, call, BEGIN_WRITE, status);
}

/* Valid until the statement moves on. */
static int column_bytes(Sqlite *self, Call *call, sqlite3_stmt *statement, int index,
                        Bytes *bytes) {
    bytes->data = sqlite3_column_blob(statement, index);
    if (bytes->data == NULL && sqlite3_errcode(self->db) == SQLITE_NOMEM) {
        return fail(self, call);
    }
    bytes->size = bytes->data == NULL ? 0 : (size_t)sqlite3_column_bytes(statement, index);
    return 0;
}

/* Takes (number, frame) rows up to the first full frame. */
static int collect_frames(Sqlite *self, Call *call, sqlite3_stmt *statement, Segment *segment) {
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        segment->first = sqlite3_column_int64(statement, 0);
        Bytes frame = {0};
        if (column_bytes(self, call, statement, 1, &frame) < 0 ||
            segment_prepend(call, segment, frame) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
        segment->found = true;
        if (frame_is_full(frame.data, frame.size)) {
            break;
        }
    }
    return finish(self, call, statement, code);
}

/* 1, 0 or -1. Upstream may make its table at any time, so the answer is not kept. */
static int has_upstream_table(Sqlite *self, Call *call) {
    if (sqlite3_table_column_metadata(self->db, "main", "checkpoints", NULL, NULL, NULL, NULL, NULL,
                                      NULL) == SQLITE_ERROR) {
        return 0;
    }
    sqlite3_stmt *statement = self->statements[FIND_UPSTREAM];
    int code = sqlite3_step(statement);
    int exists = code == SQLITE_ROW && sqlite3_column_int(statement, 0);
    if (finish(self, call, statement, code) < 0) {
        return -1;
    }
    return exists && prepare_statements(self, STATEMENT_COUNT) != SQLITE_OK ? fail(self, call)
                                                                            : exists;
}

static int read_segment(Sqlite *self, Call *call, Segment *segment) {
    Thread thread;
    if (find_thread(self, call, segment->thread_id, (Bytes){0}, &thread) < 0) {
        return -1;
    }
    if (thread.id != 0 && !segment->upstream) {
        segment->found = true;
        segment->head = thread.head;
        segment->lease_left_ms = Py_MAX(thread.lease_until, 0) - now_ms();
        sqlite3_stmt *statement = bind_records(self, READ_RECORDS, thread.id, segment->last);
        int status = collect_frames(self, call, statement, segment);
        segment->first = (uint32_t)segment->first;
        return status;
    }
    int exists = has_upstream_table(self, call);
    if (exists <= 0) {
        return exists;
    }
    bind_text(self->statements[READ_UPSTREAM], 1, segment->thread_id);
    sqlite3_bind_int64(self->statements[READ_UPSTREAM], 2, segment->last);
    return collect_frames(self, call, self->statements[READ_UPSTREAM], segment);
}

static int sqlite_read(void *state, Call *call, Segment *segments, size_t count) {
    int status = begin(state, call, BEGIN_READ);
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = read_segment(state, call, &segments[i]);
    }
    return end(state, call, BEGIN_READ, status);
}

static int sqlite_list(void *state, Call *call, Listing *listing) {
    Sqlite *self = state;
    if (sqlite_connect(self, call) < 0) {
        return -1;
    }
    sqlite3_stmt *statement =
        self->statements[listing->status.data ? LIST_BY_STATUS : LIST_THREADS];
    bind_text(statement, 1, listing->after.data ? listing->after : (Bytes){"", 0});
    bind_text(statement, 2, listing->after);
    sqlite3_bind_int64(statement, 3, listing->limit);
    if (listing->status.data != NULL) {
        bind_text(statement, 4, listing->status);
    }
    int64_t now = now_ms();
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        ThreadRow row = {
            .step = sqlite3_column_int64(statement, 3),
            .updated_ms = sqlite3_column_int64(statement, 4),
            .lease_left_ms = Py_MAX(sqlite3_column_int64(statement, 5), 0) - now,
        };
        if (column_bytes(self, call, statement, 0, &row.thread_id) < 0 ||
            column_bytes(self, call, statement, 1, &row.status) < 0 ||
            column_bytes(self, call, statement, 2, &row.owner) < 0 ||
            listing_append(call, listing, &row) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
    }
    return finish(self, call, statement, code);
}

static int apply_trim(Sqlite *self, Call *call, Trim *trim) {
    Thread thread;
    if (find_thread(self, call, trim->thread_id, (Bytes){0}, &thread) < 0) {
        return -1;
    }
    char checksum[FRAME_CHECKSUM_SIZE];
    store_big_endian(checksum, sizeof checksum, trim->checksum);
    sqlite3_stmt *statement = self->statements[REPLACE_RECORD];
    sqlite3_bind_int64(statement, 1, record_key(thread.id, Py_MAX(trim->sequence, 0)));
    sqlite3_bind_blob64(statement, 2, trim->base.data, trim->base.size, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 3, checksum, sizeof checksum, SQLITE_STATIC);
    if (execute(self, call, REPLACE_RECORD) < 0) {
        return -1;
    }
    trim->accepted = sqlite3_changes(self->db) == 1;
    if (!trim->accepted) {
        return 0;
    }
    bind_records(self, ERASE_RECORDS, thread.id, trim->sequence - 1);
    return execute(self, call, ERASE_RECORDS);
}

static int sqlite_trim(void *state, Call *call, Trim *trim) {
    int status = begin(state, call, BEGIN_WRITE);
    return end(state, call, BEGIN_WRITE, status < 0 ? -1 : apply_trim(state, call, trim));
}

static int apply_erasure(Sqlite *self, Call *call, Erasure *erasure) {
    Thread thread;
    if (find_thread(self, call, erasure->thread_id, (Bytes){0}, &thread) < 0) {
        return -1;
    }
    erasure->accepted = thread.id == 0 || erasure->head == 0 || erasure->head == thread.head;
    if (!erasure->accepted) {
        return 0;
    }
    bind_records(self, ERASE_RECORDS, thread.id, INT64_MAX);
    sqlite3_bind_int64(self->statements[ERASE_THREAD], 1, thread.id);
    if (execute(self, call, ERASE_RECORDS) < 0 || execute(self, call, ERASE_THREAD) < 0) {
        return -1;
    }
    int exists = has_upstream_table(self, call);
    if (exists <= 0) {
        return exists;
    }
    bind_text(self->statements[ERASE_UPSTREAM], 1, erasure->thread_id);
    return execute(self, call, ERASE_UPSTREAM);
}

static int sqlite_erase(void *state, Call *call, Erasure *erasure) {
    int status = begin(state, call, BEGIN_WRITE);
    return end(state, call, BEGIN_WRITE, status < 0 ? -1 : apply_erasure(state, call, erasure));
}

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
    return self == NULL ? PyErr_NoMemory() : store_new(module, &BACKEND, self);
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
