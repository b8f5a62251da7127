/* The Backend's run: any statements, with named parameters. `state` is a Sqlite. */
#ifndef YAAB_SQLITE_RUN_H
#define YAAB_SQLITE_RUN_H

#include "connection.h"

int sqlite_run(void *state, Call *call, const Value *requests, Pile *results);

#endif
