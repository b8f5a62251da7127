#include "connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

/* How long one call waits for other processes. The saver then calls again. */
enum { WAIT_MS = 50, LOCK_POLL_US = 200 };

/* A short log is soon written over, which syncs faster than a file that grows. */
static const char SETTINGS[] =
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 128";

#define SET_HEAD                                                                                   \
    "sequence = ?2, head = ?3, step = ?4, updated_at = ?5, lease_until = ?6, owner = ?7"
#define LIST "SELECT thread_id, status, owner, step, updated_at, lease_until FROM yaab_threads"

static const char *const STATEMENTS[] = {
    [BEGIN_READ] = "BEGIN",
    [BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [FIND_THREAD] = "SELECT id, sequence, head, lease_until, status = ?2 FROM yaab_threads WHERE "
                    "thread_id = ?1",
    [FIND_BY_STATUS] = "SELECT 1 FROM yaab_threads INDEXED BY yaab_threads_by_status WHERE status"
                       " IN ('running', 'paused', 'failed', 'done') AND thread_id = ?",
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

int prepare_rest(Sqlite *self, Call *call) {
    return prepare_statements(self, READ_UPSTREAM) == SQLITE_OK ? 0 : fail(self, call);
}

static int open_database(Sqlite *self, Call *call) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(self->path, &self->db, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(self->db, WAIT_MS) != SQLITE_OK ||
        sqlite3_exec(self->db, SETTINGS, NULL, NULL, NULL) != SQLITE_OK) {
        return fail(self, call);
    }
    int code = prepare_statements(self, LIST_THREADS);
    if (code == SQLITE_ERROR) { /* no such table */
        if (lock_writers(self, call) < 0) {
            return -1;
        }
        code = sqlite3_exec(self->db, self->schema, NULL, NULL, NULL);
        flock(self->lock_file, LOCK_UN);
        code = code == SQLITE_OK ? prepare_statements(self, LIST_THREADS) : code;
    }
    return code == SQLITE_OK ? 0 : fail(self, call);
}

int sqlite_connect(void *state, Call *call) {
    Sqlite *self = state;
    pid_t pid = getpid();
    if (self->pid != pid) { /* after a fork that skipped Python's hooks */
        sqlite_disconnect(self);
        self->pid = pid;
    }
    if (self->db == NULL && open_database(self, call) < 0) {
        sqlite_disconnect(self);
        return -1;
    }
    return 0;
}

int finish(const Sqlite *self, Call *call, sqlite3_stmt *statement, int code) {
    int status = code == SQLITE_ROW || code == SQLITE_DONE ? 0 : fail(self, call);
    sqlite3_reset(statement);
    return status;
}

int execute(const Sqlite *self, Call *call, Statement which) {
    return finish(self, call, self->statements[which], sqlite3_step(self->statements[which]));
}

int begin(Sqlite *self, Call *call, Statement how) {
    if (sqlite_connect(self, call) < 0 || (how == BEGIN_WRITE && lock_writers(self, call) < 0)) {
        return -1;
    }
    return execute(self, call, how);
}

int end(Sqlite *self, Call *call, Statement how, int status) {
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

int column_bytes(Sqlite *self, Call *call, sqlite3_stmt *statement, int index, Bytes *bytes) {
    bytes->data = sqlite3_column_blob(statement, index);
    if (bytes->data == NULL && sqlite3_errcode(self->db) == SQLITE_NOMEM) {
        return fail(self, call);
    }
    bytes->size = bytes->data == NULL ? 0 : (size_t)sqlite3_column_bytes(statement, index);
    return 0;
}

int has_upstream_table(Sqlite *self, Call *call) {
    if (sqlite3_table_column_metadata(self->db, "main", "checkpoints", NULL, NULL, NULL, NULL, NULL,
                                      NULL) == SQLITE_ERROR) {
        return 0;
    }
    if (prepare_rest(self, call) < 0) {
        return -1;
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
