#include "connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

/* How long one call waits for other processes. The saver then calls again. */
enum { WAIT_MS = 50, LOCK_POLL_US = 200 };

static int fail(const Sqlite *self, Call *call) {
    int code = sqlite3_errcode(self->db);
    Failure failure = code == SQLITE_BUSY || code == SQLITE_PROTOCOL ? FAILURE_TRANSIENT
                      : code == SQLITE_CORRUPT                       ? FAILURE_CORRUPT
                      : code == SQLITE_NOMEM                         ? FAILURE_MEMORY
                                                                     : FAILURE_PERMANENT;
    return call_fail(call, failure, "%s", sqlite3_errmsg(self->db));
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

void sqlite_disconnect(void *state) {
    Sqlite *self = state;
    /* An inherited connection holds no lock, so its log may not be the file's any more. */
    if (self->db != NULL && self->pid != getpid()) {
        sqlite3_db_config(self->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }
    while (self->prepared != NULL) {
        Prepared *first = self->prepared;
        self->prepared = first->next;
        sqlite3_finalize(first->statement);
        PyMem_RawFree(first);
    }
    memset((void *)self->statements, 0, sizeof self->statements);
    sqlite3_close(self->db);
    self->db = NULL;
    if (self->lock_file >= 0) {
        close(self->lock_file);
        self->lock_file = -1;
    }
}

static int open_database(Sqlite *self, Call *call) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(self->path, &self->db, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(self->db, WAIT_MS) != SQLITE_OK ||
        sqlite3_exec(self->db, self->sql[SETTINGS], NULL, NULL, NULL) != SQLITE_OK) {
        return fail(self, call);
    }
    return 0;
}

int enter(Sqlite *self, Call *call, bool writes) {
    pid_t pid = getpid();
    if (self->pid != pid) { /* after a fork that skipped Python's hooks */
        sqlite_disconnect(self);
        self->pid = pid;
    }
    if (self->db == NULL && open_database(self, call) < 0) {
        sqlite_disconnect(self);
        return -1;
    }
    return writes ? lock_writers(self, call) : 0;
}

int leave(Sqlite *self, bool writes, int status) {
    if (self->db != NULL && !sqlite3_get_autocommit(self->db) &&
        sqlite3_exec(self->db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK) {
        sqlite_disconnect(self);
    }
    if (writes && self->lock_file >= 0) {
        flock(self->lock_file, LOCK_UN);
    }
    return status;
}

sqlite3_stmt *prepare_text(Sqlite *self, Call *call, const char *sql) {
    for (const Prepared *each = self->prepared; each != NULL; each = each->next) {
        const char *known = sqlite3_sql(each->statement); /* NULL if SQLite had no memory for it */
        if (known != NULL && strcmp(known, sql) == 0) {
            return each->statement;
        }
    }
    sqlite3_stmt *statement = NULL;
    const char *rest;
    if (sqlite3_prepare_v3(self->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, &rest) !=
        SQLITE_OK) {
        fail(self, call);
        return NULL;
    }
    if (statement == NULL || *rest != '\0') { /* It is not exactly one statement. */
        sqlite3_finalize(statement);
        call_refuse_request(call);
        return NULL;
    }
    Prepared *added = PyMem_RawMalloc(sizeof(Prepared));
    if (added == NULL) {
        sqlite3_finalize(statement);
        call_fail(call, FAILURE_MEMORY, "out of memory");
        return NULL;
    }
    *added = (Prepared){statement, self->prepared};
    self->prepared = added;
    return statement;
}

sqlite3_stmt *prepare(Sqlite *self, Call *call, Statement which) {
    if (self->statements[which] == NULL) {
        self->statements[which] = prepare_text(self, call, self->sql[which]);
    }
    return self->statements[which];
}

int finish(const Sqlite *self, Call *call, sqlite3_stmt *statement, int code) {
    int status = code == SQLITE_ROW || code == SQLITE_DONE ? 0 : fail(self, call);
    sqlite3_reset(statement);
    return status;
}

int execute(Sqlite *self, Call *call, Statement which) {
    sqlite3_stmt *statement = prepare(self, call, which);
    return statement == NULL ? -1 : finish(self, call, statement, sqlite3_step(statement));
}

int column_bytes(Sqlite *self, Call *call, sqlite3_stmt *statement, int index, Value *value) {
    Bytes *bytes = &value->bytes;
    bytes->data = value->kind == VALUE_TEXT ? (const char *)sqlite3_column_text(statement, index)
                                            : sqlite3_column_blob(statement, index);
    if (bytes->data == NULL && sqlite3_errcode(self->db) == SQLITE_NOMEM) {
        return fail(self, call);
    }
    bytes->size = bytes->data == NULL ? 0 : (size_t)sqlite3_column_bytes(statement, index);
    return 0;
}
