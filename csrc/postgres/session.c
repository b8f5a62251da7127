#include "session.h"

#include "failure.h"

#include <unistd.h>

enum { BINARY = 1 };
/* A server says nothing while it writes to disk, and a slow one may write no faster than this. */
enum { BYTES_PER_MS = 10000 };

static const char SHORTCUT_NAME[] = "yaab_shortcut";

void session_disconnect(Session *self) {
    /* A child that said goodbye on an inherited connection would end its parent's session. */
    if (self->pid == getpid()) {
        PQfinish(self->connection);
    }
    self->connection = NULL;
}

static int wait_for(const Session *self, Call *call, short events, int64_t timeout_ms) {
    struct pollfd socket = {.fd = PQsocket(self->connection), .events = events};
    return call_poll(call, &socket, 1, timeout_ms);
}

static void ignore_notice(void *Py_UNUSED(argument), const char *Py_UNUSED(message)) {}

static int start_connecting(Session *self, Call *call) {
    char *password = NULL;
    if (self->password != NULL && call_for_text(call, self->password, &password) < 0) {
        return -1;
    }
    const char *keywords[] = {"dbname", "password", NULL};
    const char *values[] = {self->servers[self->server], password, NULL};
    self->connection = PQconnectStartParams(keywords, values, true);
    self->pid = getpid();
    PyMem_RawFree(password);
    if (self->connection == NULL) {
        return call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    PQsetNoticeProcessor(self->connection, ignore_notice, NULL);
    PQsetErrorVerbosity(self->connection, PQERRORS_VERBOSE);
    return 0;
}

static int finish_connecting(Session *self, Call *call) {
    PostgresPollingStatusType status =
        PQstatus(self->connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        short events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        if (wait_for(self, call, events, self->connect_ms) < 0) {
            return -1;
        }
        status = PQconnectPoll(self->connection);
    }
    if (status != PGRES_POLLING_OK || PQsetnonblocking(self->connection, true) < 0) {
        return fail_to_connect(call, self->connection);
    }
    return 0;
}

/* Sends what is queued, about `size` bytes, and reads until PQgetResult would not block. */
static int await_result(const Session *self, Call *call, size_t size) {
    for (;;) {
        int unsent = PQflush(self->connection);
        if (unsent < 0) {
            return fail_in_transit(call, self->connection);
        }
        if (!PQisBusy(self->connection)) {
            return 0;
        }
        int64_t timeout_ms = self->silence_ms + (unsent ? 0 : (int64_t)(size / BYTES_PER_MS));
        if (wait_for(self, call, unsent ? POLLIN | POLLOUT : POLLIN, timeout_ms) < 0) {
            return -1;
        }
        if (!PQconsumeInput(self->connection)) {
            return fail_in_transit(call, self->connection);
        }
    }
}

static bool is_success(const PGresult *result) {
    return PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK;
}

/* The commit comes after the rows and can still fail, so only the last result counts. */
static PGresult *collect(const Session *self, Call *call, size_t size, bool *reconnect) {
    PGresult *last = NULL, *next;
    int status;
    while ((status = await_result(self, call, size)) == 0 &&
           (next = PQgetResult(self->connection)) != NULL) {
        PQclear(last);
        last = next;
    }
    if (status < 0) {
        *reconnect = true;
    } else if (is_success(last)) {
        return last;
    } else {
        fail_statement(call, last, reconnect);
    }
    PQclear(last);
    return NULL;
}

static int discard(PGresult *result) {
    int status = result == NULL ? -1 : 0;
    PQclear(result);
    return status;
}

/* A pooler may pick another server process for each transaction, which would lack our statement.
 * So it has to make up the process id that it greets clients with, and that gives it away. */
static int prepare_shortcut(Session *self, Call *call) {
    PGresult *result = session_query(self, call, "SELECT pg_backend_pid()", &(Parameters){0});
    if (result == NULL) {
        return -1;
    }
    self->has_shortcut = field_number(result, 0, 0) == PQbackendPID(self->connection);
    PQclear(result);
    if (!self->has_shortcut) {
        return 0;
    }
    /* The plan is kept, and must still be good when a nearly empty table has grown. */
    if (session_execute(self, call, "SET enable_seqscan = off") < 0) {
        return -1;
    }
    if (!PQsendPrepare(self->connection, SHORTCUT_NAME, self->shortcut, 0, NULL)) {
        return fail_in_transit(call, self->connection);
    }
    bool reconnect;
    return discard(collect(self, call, 0, &reconnect));
}

int session_connect(Session *self, Call *call) {
    if (self->connection != NULL && self->pid == getpid()) {
        return 0;
    }
    self->connection = NULL;
    if (start_connecting(self, call) == 0 && finish_connecting(self, call) == 0 &&
        session_execute(self, call, self->setup) == 0 && prepare_shortcut(self, call) == 0) {
        return 0;
    }
    session_disconnect(self);
    self->server = (self->server + 1) % self->server_count;
    return -1;
}

static int send_query(const Session *self, Call *call, const char *sql, const Parameters *in) {
    if (in->out_of_memory) {
        return call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    int formats[MAX_PARAMETERS];
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        formats[i] = BINARY;
    }
    const char *const *values = (const char *const *)in->values;
    int sent = sql == NULL ? PQsendQueryPrepared(self->connection, SHORTCUT_NAME, in->count, values,
                                                 in->sizes, formats, BINARY)
                           : PQsendQueryParams(self->connection, sql, in->count, in->types, values,
                                               in->sizes, formats, BINARY);
    return sent ? 0 : fail_in_transit(call, self->connection);
}

PGresult *session_query(Session *self, Call *call, const char *sql, Parameters *parameters) {
    bool sent = session_connect(self, call) == 0 && send_query(self, call, sql, parameters) == 0;
    size_t size = parameters->total_size;
    parameters_free(parameters);
    bool reconnect = !sent;
    PGresult *result = sent ? collect(self, call, size, &reconnect) : NULL;
    if (result == NULL && (reconnect || PQtransactionStatus(self->connection) != PQTRANS_IDLE)) {
        session_disconnect(self);
    }
    return result;
}

int session_execute(Session *self, Call *call, const char *sql) {
    return discard(session_query(self, call, sql, &(Parameters){0}));
}
