/* The Backend's operations on threads and their records. `state` is a Sqlite. */
#ifndef YAAB_SQLITE_THREADS_H
#define YAAB_SQLITE_THREADS_H

#include "connection.h"

int sqlite_commit(void *state, Call *call, Write *writes, size_t count);
int sqlite_read(void *state, Call *call, Segment *segments, size_t count);
int sqlite_list(void *state, Call *call, Listing *listing);
int sqlite_trim(void *state, Call *call, Trim *trim);
int sqlite_erase(void *state, Call *call, Erasure *erasure);

#endif
