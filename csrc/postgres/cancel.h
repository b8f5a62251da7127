/* Stops a statement on the server. Closing its connection alone would leave it running. */
#ifndef YAAB_POSTGRES_CANCEL_H
#define YAAB_POSTGRES_CANCEL_H

#include <libpq-fe.h>

/* Asks over a second connection, and waits up to `patience_ms` for the server to take the request.
 * It does nothing if the process lacks the resources. The caller then closes `connection`, where
 * a result can no longer be trusted: a commit that is cancelled may still report success. */
void cancel_statement(PGconn *connection, int patience_ms);

#endif
