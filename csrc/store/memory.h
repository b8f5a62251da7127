/* The MemoryStore type: each thread's frames in a list, guarded by the GIL. */
#ifndef YAAB_MEMORY_H
#define YAAB_MEMORY_H

#include "../compat.h"

extern PyType_Spec memory_store_spec;

#endif
