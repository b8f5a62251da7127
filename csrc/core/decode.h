/* MessagePack to raw values. */
#ifndef YAAB_DECODE_H
#define YAAB_DECODE_H

#include "spares.h"

typedef struct {
    bool tagged; /* if not, the raw value is its own live value */
    int levels;  /* of nesting, or 1 for a leaf */
} Findings;

/* Decodes exactly `size` bytes. `wrappers` is how many levels of nesting a record adds around its
 * values. `spares` may be NULL. */
PyObject *decode_raw(Core *core, const char *data, size_t size, int wrappers, Spares *spares,
                     Findings *findings);

PyObject *decode_value(Core *core, const char *data, size_t size);

/* The two ints that an array starts with, as a tuple. The rest is not looked at. */
PyObject *decode_stamp(Core *core, const char *data, size_t size);

#endif
