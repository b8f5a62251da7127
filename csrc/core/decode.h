/* MessagePack to raw values. */
#ifndef YAAB_DECODE_H
#define YAAB_DECODE_H

#include "core.h"

/* Decodes exactly `size` bytes. `wrappers` is how many levels of nesting a record adds around its
 * values. Sets `*tagged` if there is a Tag in the result; if not, it is its own live value. */
PyObject *decode_raw(Core *core, const char *data, size_t size, int wrappers, bool *tagged);

PyObject *decode_value(Core *core, const char *data, size_t size);

#endif
