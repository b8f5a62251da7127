/* A number that stands for a value, whatever the order within its dicts and sets.
 * Specified by yaab._reference.digest. */
#ifndef YAAB_DIGEST_H
#define YAAB_DIGEST_H

#include "core.h"

/* May run Python code. */
PyObject *digest_of(Core *core, PyObject *value);

#endif
