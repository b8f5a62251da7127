/* Sorts libpq's errors into those worth another attempt and the rest. These return -1. */
#ifndef YAAB_POSTGRES_FAILURE_H
#define YAAB_POSTGRES_FAILURE_H

#include "../store/backend.h"

#include <libpq-fe.h>

/* The connection must have been set to PQERRORS_VERBOSE. */
int fail_to_connect(Call *call, const PGconn *connection);

int fail_in_transit(Call *call, const PGconn *connection);

/* Sets `*reconnect` if a new connection may fare better than this one. */
int fail_statement(Call *call, const PGresult *result, bool *reconnect);

#endif
