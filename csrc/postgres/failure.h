/* Sorts libpq's errors into those worth another attempt and the rest. The ints are all -1. */
#ifndef YAAB_POSTGRES_FAILURE_H
#define YAAB_POSTGRES_FAILURE_H

#include "../store/backend.h"

#include <libpq-fe.h>

/* What may let the next attempt fare better. */
typedef enum {
    STAY,
    RECONNECT,
    MOVE_ON, /* to another server */
} Remedy;

/* The connection must have been set to PQERRORS_VERBOSE. */
int fail_to_connect(Call *call, const PGconn *connection);

int fail_in_transit(Call *call, const PGconn *connection);

int fail_statement(Call *call, const PGresult *result, Remedy *remedy);

/* Judges the failure of a connection's first statement again, as part of connecting. */
int fail_while_connecting(Call *call);

/* Whether the call failed because the server gave up waiting for a lock. */
bool met_a_lock(const Call *call);

/* Where a message about a refused connection has the server's SQLSTATE, or NULL. */
const char *find_sqlstate(const char *message);

#endif
