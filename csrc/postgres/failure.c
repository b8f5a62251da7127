#include "failure.h"

enum { SQLSTATE_SIZE = 5 };

typedef struct {
    const char *sqlstate; /* or the start of one */
    Failure failure;
    Remedy remedy;
} Verdict;

static const Verdict VERDICTS[] = {
    {"08", FAILURE_TRANSIENT, RECONNECT},    /* the connection, or a pooler's to the server */
    {"25006", FAILURE_TRANSIENT, MOVE_ON},   /* read-only: the primary is elsewhere now */
    {"25P03", FAILURE_TRANSIENT, RECONNECT}, /* idle in a transaction for too long */
    {"40", FAILURE_TRANSIENT, STAY},         /* serialization failure, deadlock */
    {"53300", FAILURE_TRANSIENT, RECONNECT}, /* too many connections */
    {"55P03", FAILURE_TRANSIENT, STAY},      /* lock_timeout */
    {"57", FAILURE_TRANSIENT, RECONNECT},    /* cancelled, shutting down, starting up */
    {"23505", FAILURE_CORRUPT, STAY},        /* a thread has records beyond its head */
    {"XX001", FAILURE_CORRUPT, STAY},        /* a damaged table */
    {"XX002", FAILURE_CORRUPT, STAY},        /* a damaged index */
    {"3F000", FAILURE_PERMANENT, RECONNECT}, /* our schema was dropped; connecting makes it again */
    {"42P01", FAILURE_PERMANENT, RECONNECT}, /* likewise a table */
    {"42883", FAILURE_PERMANENT, RECONNECT}, /* likewise a function */
    {"", FAILURE_PERMANENT, STAY},
};

/* "Internal error". The proxies of Neon and Supabase give it for whatever keeps a client out. */
static const char UNCLASSIFIED[] = "XX000";

/* Mistakes in the settings, for which libpq gives no SQLSTATE and a pooler always the same one. */
static const char *const REFUSALS[] = {
    "authentication failed",
    "certificate file",
    "certificate verify failed",
    "channel binding",
    "could not match",
    "could not parse network address",
    "definition of service",
    "does not match host name",
    "does not support SSL",
    "invalid ",
    "login rejected",
    "no password supplied",
    "no such database",
    "no such user",
    "private key file",
    "service file",
    "SSL required",
    "unsupported startup parameter",
    /* Supavisor's and Neon's. */
    "allow_list",
    "connection is insecure",
    "ID is not specified",
    "is disabled",
    "has been disabled",
    "not allowed to connect",
    " quota",
    "SSL connection is required",
    "user not found",
    "Wrong password",
};

static bool is_refusal(const char *message) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(REFUSALS); i++) {
        if (strstr(message, REFUSALS[i]) != NULL) {
            return true;
        }
    }
    return false;
}

static const Verdict *verdict_on(const char *sqlstate) {
    const Verdict *verdict = VERDICTS;
    while (strncmp(sqlstate, verdict->sqlstate, strlen(verdict->sqlstate)) != 0) {
        verdict++;
    }
    return verdict;
}

/* libpq shows the SQLSTATE of a refused connection only in its text: "FATAL:  28P01: ...". */
const char *find_sqlstate(const char *message) {
    static const char before[] = ":  ";
    while ((message = strstr(message, before)) != NULL) {
        message += strlen(before);
        if (strspn(message, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_SIZE &&
            message[SQLSTATE_SIZE] == ':') {
            return message;
        }
    }
    return NULL;
}

static int fail_with_first_line(Call *call, Failure failure, const char *message) {
    return call_fail(call, failure, "%.*s", (int)strcspn(message, "\n"), message);
}

int fail_to_connect(Call *call, const PGconn *connection) {
    const char *message = PQerrorMessage(connection), *sqlstate = find_sqlstate(message);
    bool may_pass = sqlstate == NULL || strncmp(sqlstate, UNCLASSIFIED, SQLSTATE_SIZE) == 0;
    Failure failure = is_refusal(message) ? FAILURE_PERMANENT
                      : may_pass          ? FAILURE_TRANSIENT
                                          : verdict_on(sqlstate)->failure;
    /* Each way in that was tried, as with and without TLS, has its lines. The server's says most.
     */
    const char *line = sqlstate == NULL ? message : sqlstate;
    while (line > message && line[-1] != '\n') {
        line--;
    }
    return fail_with_first_line(call, failure, line);
}

int fail_in_transit(Call *call, const PGconn *connection) {
    return fail_with_first_line(call, FAILURE_TRANSIENT, PQerrorMessage(connection));
}

int fail_statement(Call *call, const PGresult *result, Remedy *remedy) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (sqlstate == NULL || message == NULL) { /* libpq's own, so the server's answer is unknown */
        *remedy = RECONNECT;
        return fail_with_first_line(call, FAILURE_TRANSIENT, PQresultErrorMessage(result));
    }
    const Verdict *verdict = verdict_on(sqlstate);
    *remedy = verdict->remedy;
    return call_fail(call, verdict->failure, "%s (SQLSTATE %s)", message, sqlstate);
}

int fail_while_connecting(Call *call) {
    if (strstr(call->message, UNCLASSIFIED) != NULL && !is_refusal(call->message)) {
        call->failure = FAILURE_TRANSIENT;
    }
    return -1;
}

bool met_a_lock(const Call *call) {
    return call->failure == FAILURE_TRANSIENT && strstr(call->message, "(SQLSTATE 55P03)") != NULL;
}
