/* The Backend's run: any statement with its parameters, or any script. `state` is a Session. */
#ifndef YAAB_POSTGRES_RUN_H
#define YAAB_POSTGRES_RUN_H

#include "session.h"

int postgres_run(void *state, Call *call, const Value *requests, Pile *results);

#endif
