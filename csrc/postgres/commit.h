/* Turns a batch of writes into calls of the server's commit function. */
#ifndef YAAB_POSTGRES_COMMIT_H
#define YAAB_POSTGRES_COMMIT_H

#include "session.h"

/* Backend.commit. */
int commit_writes(Session *session, Call *call, Write *writes, size_t count);

#endif
