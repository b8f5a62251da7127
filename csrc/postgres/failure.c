#include "failure.h"

enum { SQLSTATE_SIZE = 5 };

typedef struct {
    const char *sqlstate; /* or the start of one */
    Failure failure;
    bool reconnect;
} Verdict;

static const Verdict VERDICTS[] = {
    {"08", FAILURE_TRANSIENT, true},     /* the connection, or a pooler's to the server */
    {"25006", FAILURE_TRANSIENT, true},  /* read-only: the primary is elsewhere now */
    {"25P03", FAILURE_TRANSIENT, true},  /* idle in a transaction for too long */
    {"40", FAILURE_TRANSIENT, false},    /* serialization failure, deadlock */
    {"53300", FAILURE_TRANSIENT, true},  /* too many connections */
    {"55P03", FAILURE_TRANSIENT, false}, /* lock_timeout */
    {"57", FAILURE_TRANSIENT, true},     /* cancelled, shutting down, starting up */
    {"23505", FAILURE_CORRUPT, false},   /* a thread has records beyond its head */
    {"XX001", FAILURE_CORRUPT, false},   /* a damaged table */
    {"XX002", FAILURE_CORRUPT, false},   /* a damaged index */
    {"3F000", FAILURE_PERMANENT, true},  /* our schema was dropped; connecting makes it again */
    {"42P01", FAILURE_PERMANENT, true},  /* likewise a table */
    {"42883", FAILURE_PERMANENT, true},  /* likewise a function */
    {"", FAILURE_PERMANENT, false},
};

/* Mistakes in the settings for which libpq gives no SQLSTATE, and PgBouncer always the same one. */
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
};

static const Verdict *verdict_on(const char *sqlstate) {
    const Verdict *verdict = VERDICTS;
    while (strncmp(sqlstate, verdict->sqlstate, strlen(verdict->sqlstate)) != 0) {
        verdict++;
    }
    return verdict;
}

/* libpq shows the SQLSTATE of a refused connection only in its text: "FATAL:  28P01: ...". */
static const char *find_sqlstate(const char *message) {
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
    Failure failure = sqlstate == NULL ? FAILURE_TRANSIENT : verdict_on(sqlstate)->failure;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(REFUSALS); i++) {
        if (strstr(message, REFUSALS[i]) != NULL) {
            failure = FAILURE_PERMANENT;
        }
    }
    /* Each address that was tried has its lines, and the one that answered says the most. */
    const char *line = sqlstate == NULL ? message : sqlstate;
    while (line > message && line[-1] != '\n') {
        line--;
    }
    return fail_with_first_line(call, failure, line);
}

int fail_in_transit(Call *call, const PGconn *connection) {
    return fail_with_first_line(call, FAILURE_TRANSIENT, PQerrorMessage(connection));
}

int fail_statement(Call *call, const PGresult *result, bool *reconnect) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (sqlstate == NULL || message == NULL) { /* libpq's own, so the server's answer is unknown */
        *reconnect = true;
        return fail_with_first_line(call, FAILURE_TRANSIENT, PQresultErrorMessage(result));
    }
    const Verdict *verdict = verdict_on(sqlstate);
    *reconnect = verdict->reconnect;
    return call_fail(call, verdict->failure, "%s (SQLSTATE %s)", message, sqlstate);
}
