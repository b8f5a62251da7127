/* Takes a saved value back from those who were given it, such as the caller of a finished run. */
#ifndef YAAB_RECLAIM_H
#define YAAB_RECLAIM_H

#include "shadow.h"

/* Makes `*live`, a slot's own reference, what was saved there, in containers that nobody else can
 * reach. Besides the slot, exactly one reference to it must be ours. What others can reach is never
 * changed. May run Python code. After a failure the shadow is only fit to be freed. */
int reclaim(Core *core, PyObject **live, Shadow *shadow);

#endif
