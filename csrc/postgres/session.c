#include "session.h"

#include "cancel.h"
#include "failure.h"

#include <dlfcn.h>
#include <unistd.h>

enum { BINARY = 1 };
/* A server says nothing while it writes to disk, and a slow one may write no faster than this. */
enum { BYTES_PER_MS = 10000 };
enum { LONGEST_CANCEL_MS = 500 };

typedef struct {
    char *settings; /* owned */
    long long patience_ms;
    int has_next;
} Server;

typedef struct {
    char text[sizeof "yaab_" + 10];
} StatementName;

void session_disconnect(Session *self) {
    /* A child that said goodbye on an inherited connection would end its parent's session. */
    if (self->pid == getpid()) {
        PQfinish(self->connection);
    }
    self->connection = NULL;
    PQclear(self->latest);
    self->latest = NULL;
    self->is_under_way = self->lacks_standby = false;
    while (self->prepared_count > 0) {
        PyMem_RawFree(self->prepared[--self->prepared_count]);
    }
}

static int wait_for(const Session *self, Call *call, short events, int64_t timeout_ms) {
    struct pollfd socket = {.fd = PQsocket(self->connection), .events = events};
    return call_poll(call, &socket, 1, timeout_ms);
}

/* A commit whose wait for the synchronous standby is cancelled succeeds with only a warning. */
static void take_notice(void *session, const PGresult *notice) {
    const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (source != NULL && strcmp(source, "SyncRepWaitForLSN") == 0 && severity != NULL &&
        strcmp(severity, "WARNING") == 0) {
        ((Session *)session)->lacks_standby = true;
    }
}

static int pick_server(Session *self, Call *call, Server *server) {
    PyEval_RestoreThread(call->thread);
    PyObject *picked = PyObject_CallOneArg(self->pick_server, self->moves_on ? Py_True : Py_False);
    const char *settings;
    if (picked != NULL &&
        PyArg_Parse(picked, "(sLp)", &settings, &server->patience_ms, &server->has_next)) {
        server->settings = copy_text(settings);
    }
    Py_XDECREF(picked);
    call->thread = PyEval_SaveThread();
    self->moves_on = false;
    return server->settings == NULL ? call_fail(call, FAILURE_RAISED, "no server") : 0;
}

static int start_connecting(Session *self, Call *call, const Server *server) {
    self->connection = PQconnectStart(server->settings);
    self->pid = getpid();
    if (self->connection == NULL) {
        return call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    PQsetNoticeReceiver(self->connection, take_notice, self);
    PQsetErrorVerbosity(self->connection, PQERRORS_VERBOSE);
    return 0;
}

/* It has to come from the very OpenSSL that libpq uses, which need not be the system's. */
static void find_ssl_pending(Session *self) {
    Dl_info libpq;
    void *library = dladdr((void *)PQsslStruct, &libpq)
                        ? dlopen(libpq.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (library != NULL) {
        self->ssl_pending = (int (*)(const void *))dlsym(library, "SSL_pending");
        dlclose(library);
    }
}

/* libpq may read only part of a large TLS record, and poll cannot see the rest. */
static bool holds_input(const Session *self) {
    const void *tls = self->ssl_pending == NULL ? NULL : PQsslStruct(self->connection, "OpenSSL");
    return tls != NULL && self->ssl_pending(tls) > 0;
}

static int finish_connecting(Session *self, Call *call, const Server *server) {
    PostgresPollingStatusType status =
        PQstatus(self->connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        short events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        if (wait_for(self, call, events, server->patience_ms) < 0) {
            return -1;
        }
        status = PQconnectPoll(self->connection);
    }
    if (status != PGRES_POLLING_OK || PQsetnonblocking(self->connection, true) < 0) {
        return fail_to_connect(call, self->connection);
    }
    if (self->ssl_pending == NULL && PQsslInUse(self->connection)) {
        find_ssl_pending(self);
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
        if (!holds_input(self) &&
            wait_for(self, call, unsent ? POLLIN | POLLOUT : POLLIN, timeout_ms) < 0) {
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

/* Left alone, each attempt would hold a server process, and might write after we have given up.
 * A write that Ctrl-C interrupts is left to finish, since it holds finished work. */
static void stop_if_late(const Session *self, const Call *call) {
    if (call->failure == FAILURE_TRANSIENT && PQstatus(self->connection) == CONNECTION_OK &&
        !self->outlives_timeout) {
        cancel_statement(self->connection, (int)Py_MIN(self->silence_ms / 2, LONGEST_CANCEL_MS));
    }
}

/* The commit comes after the rows and can still fail, so only the last result counts. */
static PGresult *collect(Session *self, Call *call, size_t size) {
    PGresult *next;
    int status;
    while ((status = await_result(self, call, size)) == 0 &&
           (next = PQgetResult(self->connection)) != NULL) {
        PQclear(self->latest);
        self->latest = next;
    }
    self->is_under_way = call->is_under_way = status < 0 && call->failure == FAILURE_WOULD_WAIT;
    if (self->is_under_way) {
        return NULL;
    }
    PGresult *last = self->latest;
    self->latest = NULL;
    if (status == 0 && is_success(last) && !self->lacks_standby) {
        return last;
    }
    Remedy remedy = RECONNECT;
    if (status < 0) {
        stop_if_late(self, call);
    } else if (self->lacks_standby) {
        call_fail(call, FAILURE_TRANSIENT, "no synchronous standby has confirmed the write");
    } else {
        fail_statement(call, last, &remedy);
    }
    PQclear(last);
    self->moves_on = remedy == MOVE_ON;
    if (remedy != STAY || PQtransactionStatus(self->connection) != PQTRANS_IDLE) {
        session_disconnect(self);
    }
    return NULL;
}

static PGresult *collect_if(Session *self, Call *call, int sent, size_t size) {
    if (sent) {
        return collect(self, call, size);
    }
    fail_in_transit(call, self->connection);
    session_disconnect(self);
    return NULL;
}

static int discard(PGresult *result) {
    int status = result == NULL ? -1 : 0;
    PQclear(result);
    return status;
}

static PGresult *run_plain(Session *self, Call *call, const char *sql) {
    int sent = PQsendQueryParams(self->connection, sql, 0, NULL, NULL, NULL, NULL, BINARY);
    return collect_if(self, call, sent, 0);
}

/* A pooler may pick another server process for each transaction, which would lack our statements.
 * So it has to make up the process id that it greets clients with, and that gives it away. */
static int look_for_pooler(Session *self, Call *call) {
    PGresult *result = run_plain(self, call, "SELECT pg_backend_pid()");
    if (result == NULL) {
        /* A pooler lets clients in before it has a server for them. */
        return call->failure == FAILURE_PERMANENT ? fail_while_connecting(call) : -1;
    }
    self->is_direct = field_number(result, 0, 0) == PQbackendPID(self->connection);
    PQclear(result);
    /* The shortcut's plan is kept, and must still be good when a nearly empty table has grown.
     * A scan that can't be avoided then looks so costly that the server would compile it. */
    const char *settings =
        "SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)";
    return self->is_direct ? discard(run_plain(self, call, settings)) : 0;
}

/* 0, or -1, or 1 for a failure after which the host's next address is to be tried at once. */
static int try_server(Session *self, Call *call) {
    Server server = {0};
    int status = pick_server(self, call, &server) < 0 || start_connecting(self, call, &server) < 0
                     ? -1
                     : finish_connecting(self, call, &server);
    PyMem_RawFree(server.settings);
    if (status == 0 && look_for_pooler(self, call) == 0) {
        return 0;
    }
    bool was_refused = self->connection != NULL && PQstatus(self->connection) == CONNECTION_BAD;
    session_disconnect(self);
    self->moves_on = call->failure != FAILURE_RAISED;
    return was_refused && server.has_next && call->failure == FAILURE_TRANSIENT ? 1 : -1;
}

int session_connect(Session *self, Call *call) {
    if (self->connection != NULL && self->pid == getpid()) {
        return 0;
    }
    session_disconnect(self);
    if (call_may_wait(call) < 0) {
        return -1;
    }
    /* What a server said at one address tells more than that the next could not be reached. */
    char answer[sizeof call->message] = "";
    int status;
    while ((status = try_server(self, call)) > 0) {
        if (find_sqlstate(call->message) != NULL) {
            memcpy(answer, call->message, sizeof answer);
        }
    }
    bool says_less = status < 0 && call->failure == FAILURE_TRANSIENT && *answer != '\0';
    return says_less ? call_fail(call, FAILURE_TRANSIENT, "%s", answer) : status;
}

/* Leaves `name` empty if the statement is to be sent as it is. */
static int prepare(Session *self, Call *call, const char *sql, const Parameters *in,
                   StatementName *name) {
    int index = 0;
    while (index < self->prepared_count && strcmp(self->prepared[index], sql) != 0) {
        index++;
    }
    if (!self->is_direct || in->count == 0 || index == MAX_PREPARED) {
        return 0;
    }
    PyOS_snprintf(name->text, sizeof name->text, "yaab_%d", index);
    if (index < self->prepared_count) {
        return 0;
    }
    if (call_may_wait(call) < 0) {
        return -1;
    }
    size_t size = strlen(sql) + 1;
    char *copy = PyMem_RawMalloc(size);
    if (copy == NULL) {
        session_disconnect(self); /* A transaction may be open. */
        return call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    int sent = PQsendPrepare(self->connection, name->text, sql, in->count, in->types);
    if (discard(collect_if(self, call, sent, 0)) < 0) {
        PyMem_RawFree(copy);
        return -1;
    }
    self->prepared[self->prepared_count++] = memcpy(copy, sql, size);
    return 0;
}

static int send_query(const Session *self, const char *sql, const char *name,
                      const Parameters *in) {
    int formats[MAX_PARAMETERS];
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        formats[i] = BINARY;
    }
    const char *const *values = (const char *const *)in->values;
    return *name != '\0' ? PQsendQueryPrepared(self->connection, name, in->count, values, in->sizes,
                                               formats, BINARY)
                         : PQsendQueryParams(self->connection, sql, in->count, in->types, values,
                                             in->sizes, formats, BINARY);
}

PGresult *session_query(Session *self, Call *call, const char *sql, Parameters *parameters) {
    int status = session_connect(self, call) < 0 ? -1 : call_may_exchange(call);
    if (status == 0 && parameters->out_of_memory) {
        session_disconnect(self); /* A transaction may be open. */
        status = call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    StatementName name = {""};
    bool is_ready = status == 0 && prepare(self, call, sql, parameters, &name) == 0;
    int sent = is_ready && (self->is_under_way || send_query(self, sql, name.text, parameters));
    size_t size = parameters->total_size;
    parameters_free(parameters);
    return is_ready ? collect_if(self, call, sent, size) : NULL;
}

int session_execute(Session *self, Call *call, const char *sql) {
    if (call_may_wait(call) < 0 || session_connect(self, call) < 0) {
        return -1;
    }
    return discard(collect_if(self, call, PQsendQuery(self->connection, sql), 0));
}

int session_launch(Session *self, Call *call, const char *sql) {
    self->outlives_timeout = true;
    int status = session_execute(self, call, sql);
    self->outlives_timeout = false;
    return status;
}

int session_receive(Session *self, Call *call) {
    if (self->connection == NULL || self->pid != getpid()) {
        return call_fail(call, FAILURE_TRANSIENT, "the connection was lost");
    }
    do {
        if (!PQconsumeInput(self->connection)) {
            fail_in_transit(call, self->connection);
            session_disconnect(self);
            return -1;
        }
    } while (holds_input(self));
    return 0;
}
