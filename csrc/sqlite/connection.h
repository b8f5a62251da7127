/* One SQLite connection: its statements, its transactions and the lock that its writers take.
 * Nothing here needs the GIL, and -1 means failure after call_fail. */
#ifndef YAAB_SQLITE_CONNECTION_H
#define YAAB_SQLITE_CONNECTION_H

#include "../store/backend.h"

#include <sqlite3.h>

typedef enum {
    BEGIN_READ,
    BEGIN_WRITE,
    COMMIT,
    FIND_THREAD,
    FIND_BY_STATUS,
    ADD_THREAD,
    MOVE_HEAD,
    MOVE_HEAD_AND_STATUS,
    ADD_RECORD,
    READ_RECORDS,
    /* A run needs none of the rest, so connecting does not wait for them. */
    LIST_THREADS,
    LIST_BY_STATUS,
    ERASE_THREAD,
    REPLACE_RECORD,
    ERASE_RECORDS,
    FIND_UPSTREAM,
    /* These are prepared once upstream's table is known to exist. */
    READ_UPSTREAM,
    ERASE_UPSTREAM,
    STATEMENT_COUNT,
} Statement;

typedef struct {
    char *path;
    char *lock_path;
    char *schema;
    sqlite3 *db; /* NULL while disconnected */
    sqlite3_stmt *statements[STATEMENT_COUNT];
    int lock_file; /* -1 until the first write */
    pid_t pid;     /* of the process that connected */
} Sqlite;

int sqlite_connect(void *state, Call *call);
void sqlite_disconnect(void *state);

/* Prepares the statements that a run does not need, but for those on upstream's table. */
int prepare_rest(Sqlite *self, Call *call);

/* `how` is BEGIN_READ or BEGIN_WRITE. Each begin needs its end, even if it failed. That commits if
 * `status` is 0, and rolls back if not. */
int begin(Sqlite *self, Call *call, Statement how);
int end(Sqlite *self, Call *call, Statement how, int status);

/* Runs a statement that is bound already, and returns no rows. */
int execute(const Sqlite *self, Call *call, Statement which);

/* Resets a statement whose last step gave `code`. */
int finish(const Sqlite *self, Call *call, sqlite3_stmt *statement, int code);

/* Valid until the statement moves on. */
int column_bytes(Sqlite *self, Call *call, sqlite3_stmt *statement, int index, Bytes *bytes);

/* 1, 0 or -1. Upstream may make its table at any time, so the answer is not kept. */
int has_upstream_table(Sqlite *self, Call *call);

#endif
