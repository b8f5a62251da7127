/* Compares live values with their shadows. Each predicate returns 1, 0 or -1, and may run Python
 * code, which may change the containers being compared. */
#ifndef YAAB_COMPARE_H
#define YAAB_COMPARE_H

#include "shadow.h"

enum { POINTER_BLOCK = 64 };

/* How many of the first `count` pointers are the same before one differs. */
static inline Py_ssize_t common_prefix(PyObject *const *left, PyObject *const *right,
                                       Py_ssize_t count) {
    Py_ssize_t same = 0;
    while (count - same >= POINTER_BLOCK &&
           memcmp((const void *)(left + same), (const void *)(right + same),
                  POINTER_BLOCK * sizeof(void *)) == 0) {
        same += POINTER_BLOCK;
    }
    while (same < count && left[same] == right[same]) {
        same++;
    }
    return same;
}

int container_intact(Core *core, PyObject *live, Shadow *shadow);

/* Whether a slot's own object is as it was saved, with the same children in it. */
static inline int slot_intact(Core *core, PyObject *live, Shadow *shadow) {
    if (shadow == NULL || (shadow_version_holds(shadow) && shadow->mutable_count == 0 &&
                           shadow->proof != PROOF_CONTENTS)) {
        return 1;
    }
    return container_intact(core, live, shadow);
}

/* Whether the children in a shadow are intact, whether or not its own object still has them. */
int members_intact(Core *core, Shadow *shadow);

/* Whether `value`, whichever object it is, would be saved just as the slot was. */
int slot_matches(Core *core, PyObject *live, Shadow *shadow, PyObject *value);

/* Whether `live`, the slot's own object, holds just the parts that are in its shadow. */
int object_holds_parts(Core *core, Shadow *shadow, PyObject *live);

bool walk_entries(Shadow *shadow, PyObject *dict);

/* Whether `dict`, the slot's own, has the same keys and the very same values. Runs no Python. */
static inline bool same_entries(Shadow *shadow, PyObject *dict) {
    return shadow_version_holds(shadow) || walk_entries(shadow, dict);
}

/* The first position from `start` on at which `list` does not hold its slot's intact object. */
Py_ssize_t skip_intact_items(Core *core, Shadow *shadow, PyObject *list, Py_ssize_t start);

/* The parts of `value`, if they have the Tag of an object's shadow. Otherwise returns 0. */
int flatten_like(Core *core, PyObject *live, const Shadow *shadow, PyObject *value,
                 PyObject **parts);

#endif
