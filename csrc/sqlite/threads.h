/* The Backend's commit and read. `state` is a Sqlite. */
#ifndef YAAB_SQLITE_THREADS_H
#define YAAB_SQLITE_THREADS_H

#include "connection.h"

int sqlite_commit(void *state, Call *call, Write *writes, size_t count);
int sqlite_read(void *state, Call *call, Segment *segments, size_t count);

#endif
