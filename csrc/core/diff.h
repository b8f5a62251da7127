/* Brings a shadow up to date with its value, and writes what changed as delta operations.
 *
 * After a failure, or after giving up, the shadow is good for nothing but shadow_free. */
#ifndef YAAB_DIFF_H
#define YAAB_DIFF_H

#include "shadow.h"

/* Spares the walk over a large dict: at `version`, it differs from `shadow` only in `keys`. */
typedef struct {
    const Shadow *shadow;
    uint64_t version;
    PyObject *keys; /* a list, in the order of writing */
} Written;

typedef struct {
    Buffer out;
    size_t operations;
    size_t copying_cost; /* of the splices of text among them */
    Written written;
    int depth;                 /* the containers around the root */
    const Shadow *never_whole; /* is patched however long its operations get; may be NULL */
} Differ;

typedef enum { PATCH_FAILED = -1, PATCH_GAVE_UP, PATCH_DONE } Patch;

/* Makes the slot describe `value`. Gives up where saving `value` whole is needed or is smaller. */
Patch diff_root(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value);

/* Encodes `value`, and returns a raw copy that cannot differ from what was written. */
PyObject *encode_and_copy(Buffer *out, PyObject *value, int depth);

/* Encodes `value`, and replaces the slot's contents with a copy of it. */
int adopt(Buffer *out, PyObject **live, Shadow **shadow, PyObject *value, int depth);

#endif
