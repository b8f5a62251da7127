#include "compare.h"

#include "collections.h"
#include "structures.h"

enum { FEW_POINTERS = 4, LOOK_AHEAD = 16 };

typedef enum {
    EQUAL,
    /* And sharing nothing: each container is the slot's own, or was made for this comparison. */
    EQUAL_AND_OWN,
} Demand;

static int compare(Core *core, PyObject *live, Shadow *shadow, PyObject *value, Demand demand);

static inline int children_intact(Core *core, Shadow *shadow) {
    for (Py_ssize_t slot = 0, left = shadow->mutable_count; left > 0 && slot < shadow->count;
         slot++) {
        if (shadow_can_change(shadow->children[slot])) {
            int intact = slot_intact(core, shadow->values[slot], shadow->children[slot]);
            if (intact <= 0) {
                return intact;
            }
            left--;
        }
    }
    return 1;
}

static inline bool same_pointers(PyObject *list, PyObject *const *pointers, Py_ssize_t count) {
    if (PyList_GET_SIZE(list) != count) {
        return false;
    }
    return count <= FEW_POINTERS ? common_prefix(list_items(list), pointers, count) == count
                                 : memcmp((void *)list_items(list), (const void *)pointers,
                                          (size_t)count * sizeof(void *)) == 0;
}

bool walk_entries(Shadow *shadow, PyObject *dict) {
    if (PyDict_GET_SIZE(dict) != shadow->count) {
        return false;
    }
    Py_ssize_t position = 0;
    PyObject *key, *value;
    for (Py_ssize_t slot = 0; PyDict_Next(dict, &position, &key, &value); slot++) {
        if (value != shadow->values[slot] || !leaf_equal(shadow->keys[slot], key)) {
            return false;
        }
    }
    if (shadow->version != NULL) {
        shadow->saved_version = *shadow->version;
    }
    return true;
}

int members_intact(Core *core, Shadow *shadow) { return children_intact(core, shadow); }

int flatten_like(Core *core, PyObject *live, const Shadow *shadow, PyObject *value,
                 PyObject **parts) {
    if (is_leaf(value) || PyList_CheckExact(value) ||
        (PyDict_CheckExact(value) && has_plain_keys(value))) {
        return 0;
    }
    int status = collection_flatten(core, shadow, live, value, parts);
    if (status != 0) {
        return status;
    }
    *parts = flatten_object(core, value);
    if (*parts == NULL) {
        /* It differs from what was saved. The encoder will say why it cannot be, and where. */
        if (!PyErr_ExceptionMatches(core->serialization_error)) {
            return -1;
        }
        PyErr_Clear();
        return 0;
    }
    if (!PyList_CheckExact(*parts) || !leaf_equal(shadow->values[0], PyList_GET_ITEM(*parts, 0))) {
        Py_CLEAR(*parts);
        return 0;
    }
    return 1;
}

static int compare_items(Core *core, Shadow *shadow, PyObject *list, Demand demand) {
    for (Py_ssize_t slot = 0; PyList_GET_SIZE(list) == shadow->count; slot++) {
        if (slot == shadow->count) {
            return 1;
        }
        int matches = compare(core, shadow->values[slot], shadow->children[slot],
                              PyList_GET_ITEM(list, slot), demand);
        if (matches <= 0) {
            return matches;
        }
    }
    return 0;
}

static int compare_entries(Core *core, Shadow *shadow, PyObject *dict, Demand demand) {
    Py_ssize_t position = 0;
    PyObject *key, *value;
    for (Py_ssize_t slot = 0; PyDict_GET_SIZE(dict) == shadow->count; slot++) {
        if (slot == shadow->count) {
            return 1;
        }
        if (!PyDict_Next(dict, &position, &key, &value) || !leaf_equal(shadow->keys[slot], key)) {
            break;
        }
        int matches = compare(core, shadow->values[slot], shadow->children[slot], value, demand);
        if (matches <= 0) {
            return matches;
        }
    }
    return 0;
}

Py_NO_INLINE static int compare_parts(Core *core, PyObject *live, Shadow *shadow, PyObject *value,
                                      Demand demand) {
    int differs = collection_differs(shadow, live, value);
    if (differs != 0) {
        return Py_MIN(differs, 0);
    }
    PyObject *parts;
    int matches = flatten_like(core, live, shadow, value, &parts);
    if (matches > 0) {
        matches = compare_items(core, shadow, parts, demand);
        Py_DECREF(parts);
    }
    return matches;
}

int object_holds_parts(Core *core, Shadow *shadow, PyObject *live) {
    if (is_structure_code(tag_code(shadow->values[PART_TAG])) &&
        Py_TYPE(live)->tp_dictoffset != 0) {
        /* Otherwise it has attributes that are not saved, such as a cache that is now stale. */
        PyObject *attributes = PyObject_GenericGetDict(live, NULL);
        if (attributes == NULL) {
            return -1;
        }
        bool same = shadow->count > PART_FIELDS && attributes == shadow->values[PART_FIELDS];
        Py_DECREF(attributes);
        if (!same) {
            return 0;
        }
    }
    return compare_parts(core, live, shadow, live, EQUAL_AND_OWN);
}

static inline int same_structure(const Core *core, const Shadow *shadow, PyObject *live) {
    Shadow *fields = shadow->children[PART_FIELDS];
    if ((PyObject *)Py_TYPE(live) != shadow->witness ||
        !same_entries(fields, shadow->values[PART_FIELDS])) {
        return 0;
    }
    return structure_holds(core, live, shadow->values, fields->keys, fields->count);
}

/* Whether `live` is known, without flattening it, to hold the same children. */
static inline Py_ALWAYS_INLINE int same_children(const Core *core, Shadow *shadow, PyObject *live) {
    if (shadow->kind != SHADOW_OBJECT) {
        return shadow->kind == SHADOW_LIST ? same_pointers(live, shadow->values, shadow->count)
                                           : same_entries(shadow, live);
    }
    switch (shadow->proof) {
    case PROOF_VERSION:
        return shadow_version_holds(shadow);
    case PROOF_CONTENTS:
        return collection_holds(core, shadow, live);
    case PROOF_SLOTS:
        return structure_holds_slots(shadow, live);
    case PROOF_STRUCTURE:
        return same_structure(core, shadow, live);
    default:
        return shadow->proof == PROOF_IMMUTABLE;
    }
}

int container_intact(Core *core, PyObject *live, Shadow *shadow) {
    int same = same_children(core, shadow, live);
    if (same > 0) {
        return children_intact(core, shadow);
    }
    /* Where there was a proof, the object is built again, and so gets a new one. */
    if (same == 0 && shadow->kind == SHADOW_OBJECT && shadow->proof == PROOF_NONE) {
        return compare_parts(core, live, shadow, live, EQUAL_AND_OWN);
    }
    return same;
}

static int compare(Core *core, PyObject *live, Shadow *shadow, PyObject *value, Demand demand) {
    if (shadow == NULL) {
        return leaf_equal(live, value);
    }
    if (demand == EQUAL_AND_OWN && value == live) {
        return slot_intact(core, live, shadow);
    }
    if (demand == EQUAL_AND_OWN && Py_REFCNT(value) > 1 && shadow_can_change(shadow)) {
        return 0;
    }
    int matches = value == live ? same_children(core, shadow, live) : 0;
    if (matches > 0) {
        for (Py_ssize_t slot = 0; matches > 0 && shadow->mutable_count > 0 && slot < shadow->count;
             slot++) {
            PyObject *child = shadow->values[slot];
            matches = compare(core, child, shadow->children[slot], child, demand);
        }
    } else if (matches == 0) {
        Py_INCREF(value);
        if (shadow->kind == SHADOW_LIST) {
            matches = PyList_CheckExact(value) ? compare_items(core, shadow, value, demand) : 0;
        } else if (shadow->kind == SHADOW_DICT) {
            matches = PyDict_CheckExact(value) ? compare_entries(core, shadow, value, demand) : 0;
        } else {
            matches = compare_parts(core, live, shadow, value, demand);
        }
        Py_DECREF(value);
    }
    return matches;
}

int slot_matches(Core *core, PyObject *live, Shadow *shadow, PyObject *value) {
    return compare(core, live, shadow, value, EQUAL);
}

Py_ssize_t skip_intact_items(Core *core, Shadow *shadow, PyObject *list, Py_ssize_t start) {
    Py_ssize_t slot = start, end = Py_MIN(shadow->count, PyList_GET_SIZE(list));
    if (shadow->mutable_count == 0 && slot < end) {
        return slot + common_prefix(list_items(list) + slot, shadow->values + slot, end - slot);
    }
    while (slot < shadow->count && slot < PyList_GET_SIZE(list) &&
           PyList_GET_ITEM(list, slot) == shadow->values[slot]) {
        if (slot + LOOK_AHEAD < shadow->count) {
            __builtin_prefetch(shadow->children[slot + LOOK_AHEAD]);
            __builtin_prefetch(shadow->values[slot + LOOK_AHEAD]);
        }
        int intact = slot_intact(core, shadow->values[slot], shadow->children[slot]);
        if (intact <= 0) {
            return intact < 0 ? -1 : slot;
        }
        slot++;
    }
    return slot;
}
