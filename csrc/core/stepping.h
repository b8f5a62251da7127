/* Stepping(work, variable, value) is the generator `work`, but that the context variable has that
 * value whenever it is stepped. It holds all three. `Catalog._stepping` is its reference. */
#ifndef YAAB_STEPPING_H
#define YAAB_STEPPING_H

#include "core.h"

extern PyType_Spec stepping_spec;

#endif
