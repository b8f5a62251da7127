/* One libpq connection that never waits without a deadline. Nothing here needs the GIL. */
#ifndef YAAB_POSTGRES_SESSION_H
#define YAAB_POSTGRES_SESSION_H

#include "values.h"

/* The settings are borrowed, and must outlive the session. */
typedef struct {
    const char **servers; /* a connection string for each host */
    size_t server_count;
    PyObject *password;   /* a function, or NULL */
    const char *setup;    /* SQL for each new connection */
    const char *shortcut; /* SQL to prepare, where that is safe */
    int64_t connect_ms;   /* how long the server may stay silent while connecting */
    int64_t silence_ms;   /* and after that */

    size_t server;      /* the one in use, or to be tried next */
    PGconn *connection; /* NULL while disconnected */
    pid_t pid;          /* of the process that connected */
    bool has_shortcut;  /* whether the connection has it prepared */
} Session;

/* Does nothing if connected. Tries one host, so after a failure the next call tries the next. */
int session_connect(Session *self, Call *call);

/* Connects if it must, and runs one statement, or the shortcut if `sql` is NULL. Frees
 * `parameters`. The caller clears the result. NULL means failure, and that no transaction is left
 * open. */
PGresult *session_query(Session *self, Call *call, const char *sql, Parameters *parameters);

/* The same for a statement that has no parameters and returns nothing. */
int session_execute(Session *self, Call *call, const char *sql);

void session_disconnect(Session *self);

#endif
