/* The part of add_messages that looks at every message of a chat. */
#ifndef YAAB_CHATS_H
#define YAAB_CHATS_H

#include "core.h"

/* A dict from each id in the set `wanted` to the index of the last message that has it. */
PyObject *find_messages(const Core *core, PyObject *messages, PyObject *wanted);

#endif
