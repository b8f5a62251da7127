/* The Tracker type: a thread's live snapshot, and the records that keep its store in step. */
#ifndef YAAB_TRACKER_H
#define YAAB_TRACKER_H

#include "core.h"

extern PyType_Spec tracker_spec;

#endif
