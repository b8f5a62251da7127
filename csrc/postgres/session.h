/* One libpq connection that never waits without a deadline. Nothing here needs the GIL. */
#ifndef YAAB_POSTGRES_SESSION_H
#define YAAB_POSTGRES_SESSION_H

#include "values.h"

enum { MAX_PREPARED = 64 };

/* The settings are borrowed, and must outlive the session. */
typedef struct {
    PyObject *pick_server; /* see yaab/_native_postgres.pyi */
    /* The statements of these names in statements.sql. */
    const char *commit_one;
    const char *commit;
    const char *read;
    int64_t silence_ms; /* how long a server that has let us in may stay silent */

    bool moves_on;                /* the next connection is to be made to another server */
    PGconn *connection;           /* NULL while disconnected */
    pid_t pid;                    /* of the process that connected */
    bool is_direct;               /* no pooler is in between, so statements can be prepared */
    char *prepared[MAX_PREPARED]; /* owned: the SQL of each statement that the server keeps */
    int prepared_count;
    bool is_under_way; /* a nonblocking call has sent a statement, and not seen its last result */
    PGresult *latest;  /* owned: that statement's latest result, or NULL */
    bool outlives_timeout; /* it is not to be cancelled */
    bool lacks_standby;    /* the server stopped waiting for a standby to confirm it */
    int (*ssl_pending)(const void *tls); /* NULL until a connection has used TLS */
} Session;

/* Does nothing if connected. It gives up at the first address that stays silent, or at the last
 * of a host's. The next call goes on from there. */
int session_connect(Session *self, Call *call);

/* Connects if it must, and runs one statement. One that has parameters is prepared if possible.
 * Frees `parameters`. The caller clears the result. If it times out, the server is told to stop.
 * NULL means failure, and that no transaction is left open unless the call is under way. */
PGresult *session_query(Session *self, Call *call, const char *sql, Parameters *parameters);

/* The same for any number of statements that have no parameters. Their rows are dropped. */
int session_execute(Session *self, Call *call, const char *sql);

/* The same, but the server goes on with them after a timeout. */
int session_launch(Session *self, Call *call, const char *sql);

/* Reads what the server has sent unasked, for PQnotifies. It neither waits nor connects. */
int session_receive(Session *self, Call *call);

void session_disconnect(Session *self);

#endif
