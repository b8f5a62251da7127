/* MessagePack to raw values. */
#ifndef YAAB_DECODE_H
#define YAAB_DECODE_H

#include "core.h"

typedef struct {
    bool tagged; /* if not, the raw value is its own live value */
    int levels;  /* of nesting, or 1 for a leaf */
} Findings;

/* Decodes exactly `size` bytes. `wrappers` is how many levels of nesting a record adds around its
 * values. */
PyObject *decode_raw(Core *core, const char *data, size_t size, int wrappers, Findings *findings);

PyObject *decode_value(Core *core, const char *data, size_t size);

#endif
