/* Once the shadow of an object has been patched, finds the live object that goes with it.
 *
 * An object is never edited. It stays if it is ours and holds its patched parts, so that a
 * reference to it stays good. Otherwise another is made. */
#ifndef YAAB_SETTLE_H
#define YAAB_SETTLE_H

#include "shadow.h"

/* `value` is what the shadow was patched from, and `*live` is replaced by the result. */
int settle_object(Core *core, PyObject **live, Shadow *shadow, PyObject *value);

/* Puts `member` in the slot in place of its copy, if it cannot change and nobody could tell the two
 * apart. Returns whether it did. */
int settle_member(Core *core, Shadow *shadow, Py_ssize_t slot, PyObject *member);

/* A new object, of the very parts that are in the shadow. */
PyObject *rebuild_from(Core *core, const Shadow *shadow);

#endif
