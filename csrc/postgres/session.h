/* One libpq connection that never waits without a deadline. Nothing here needs the GIL. */
#ifndef YAAB_POSTGRES_SESSION_H
#define YAAB_POSTGRES_SESSION_H

#include "values.h"

enum { MAX_PREPARED = 64 };

/* The settings are borrowed, and must outlive the session. */
typedef struct {
    const char **servers; /* a connection string for each host */
    size_t server_count;
    PyObject *password; /* a function, or NULL */
    /* The statements of these names in statements.sql. */
    const char *commit_one;
    const char *commit;
    const char *read;
    int64_t connect_ms; /* how long the server may stay silent while connecting */
    int64_t silence_ms; /* and after that */

    size_t server;                /* the one in use, or to be tried next */
    PGconn *connection;           /* NULL while disconnected */
    pid_t pid;                    /* of the process that connected */
    bool is_direct;               /* no pooler is in between, so statements can be prepared */
    char *prepared[MAX_PREPARED]; /* owned: the SQL of each statement that the server keeps */
    int prepared_count;
    bool is_under_way; /* a nonblocking call has sent a statement, and not seen its last result */
    PGresult *latest;  /* owned: that statement's latest result, or NULL */
    int (*ssl_pending)(const void *tls); /* NULL until a connection has used TLS */
} Session;

/* Does nothing if connected. Tries one host, so after a failure the next call tries the next. */
int session_connect(Session *self, Call *call);

/* Connects if it must, and runs one statement. One that has parameters is prepared if possible.
 * Frees `parameters`. The caller clears the result.
 * NULL means failure, and that no transaction is left open unless the call is under way. */
PGresult *session_query(Session *self, Call *call, const char *sql, Parameters *parameters);

/* The same for any number of statements that have no parameters. Their rows are dropped. */
int session_execute(Session *self, Call *call, const char *sql);

void session_disconnect(Session *self);

#endif
