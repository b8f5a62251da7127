/* One SQLite connection: its statements, its transactions and the lock that its writers take.
 * Nothing here needs the GIL, and -1 means failure after call_fail. */
#ifndef YAAB_SQLITE_CONNECTION_H
#define YAAB_SQLITE_CONNECTION_H

#include "../store/backend.h"

#include <sqlite3.h>

/* What commits and reads run. Each is the statement of that name in statements.sql. */
typedef enum {
    SETTINGS,
    BEGIN_READ,
    BEGIN_WRITE,
    CHECK_SCHEMA,
    COMMIT,
    FIND_THREAD,
    FIND_BY_STATUS,
    ADD_THREAD,
    MOVE_HEAD,
    RELIST,
    ADD_RECORD,
    READ_RECORDS,
    HAS_UPSTREAM,
    READ_UPSTREAM,
    STATEMENT_COUNT,
} Statement;

/* Our own statements. SQLite's list also has those of virtual tables, which free theirs. */
typedef struct Prepared {
    sqlite3_stmt *statement;
    struct Prepared *next;
} Prepared;

typedef struct {
    char *path;
    char *lock_path;
    const char *sql[STATEMENT_COUNT];          /* borrowed from the arguments of open_connector */
    sqlite3 *db;                               /* NULL while disconnected */
    Prepared *prepared;                        /* owned */
    sqlite3_stmt *statements[STATEMENT_COUNT]; /* borrowed from `prepared`; NULL until first used */
    int lock_file;                             /* -1 until the first write */
    pid_t pid;                                 /* of the process that connected */
} Sqlite;

void sqlite_disconnect(void *state);

/* Connects if it must, and takes the writers' lock if `writes`. Each enter needs its leave, even if
 * it failed. That rolls back a transaction that is still open, and returns `status`. */
int enter(Sqlite *self, Call *call, bool writes);
int leave(Sqlite *self, bool writes, int status);

/* These prepare a statement once for each connection. NULL means failure. */
sqlite3_stmt *prepare_text(Sqlite *self, Call *call, const char *sql);
sqlite3_stmt *prepare(Sqlite *self, Call *call, Statement which);

/* These bind the parameter `name`, colon included, if the statement has it. Text whose data is
 * NULL becomes SQL's NULL. Nothing is copied and frames have a size limit, so they cannot fail. */
static inline void bind_text(sqlite3_stmt *statement, const char *name, Bytes text) {
    int index = sqlite3_bind_parameter_index(statement, name);
    if (index > 0) {
        sqlite3_bind_text64(statement, index, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
    }
}

static inline void bind_number(sqlite3_stmt *statement, const char *name, int64_t number) {
    int index = sqlite3_bind_parameter_index(statement, name);
    if (index > 0) {
        sqlite3_bind_int64(statement, index, number);
    }
}

/* Runs a statement that has no parameters, or is bound already, and returns no rows. */
int execute(Sqlite *self, Call *call, Statement which);

/* Resets a statement whose last step gave `code`. */
int finish(const Sqlite *self, Call *call, sqlite3_stmt *statement, int code);

/* A column as VALUE_TEXT or VALUE_BYTES. Valid until the statement moves on. */
int column_bytes(Sqlite *self, Call *call, sqlite3_stmt *statement, int index, Value *value);

#endif
