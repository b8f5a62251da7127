/* Tells in one comparison that a dict's entries have not been touched. */
#ifndef YAAB_WATCH_H
#define YAAB_WATCH_H

#include "core.h"

void watch_start(Core *core);
void watch_stop(Core *core);

/* A number that changes whenever `dict` does, and perhaps at other times. It is valid for as long
 * as `dict` lives. NULL, with no exception, if this interpreter cannot watch it. */
const uint64_t *watch_dict(const Core *core, PyObject *dict);

#endif
