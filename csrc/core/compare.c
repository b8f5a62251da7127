#include "compare.h"

static int children_intact(Core *core, Shadow *shadow) {
    for (Py_ssize_t slot = 0; shadow->mutable_count > 0 && slot < shadow->count; slot++) {
        int intact = slot_intact(core, shadow->values[slot], shadow->children[slot]);
        if (intact <= 0) {
            return intact;
        }
    }
    return 1;
}

static bool same_items(const Shadow *shadow, PyObject *list) {
    return PyList_GET_SIZE(list) == shadow->count &&
           (shadow->count == 0 ||
            memcmp((void *)PySequence_Fast_ITEMS(list), (void *)shadow->values,
                   (size_t)shadow->count * sizeof(void *)) == 0);
}

static bool same_entries(Shadow *shadow, PyObject *dict) {
    if (shadow_version_holds(shadow)) {
        return true;
    }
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

static int same_members(PyObject *members, PyObject *collection) {
    PyObject *now = PySequence_List(collection);
    if (now == NULL) {
        return -1;
    }
    size_t count = (size_t)PyList_GET_SIZE(now);
    bool same =
        count == (size_t)PyList_GET_SIZE(members) &&
        (count == 0 || memcmp((void *)PySequence_Fast_ITEMS(now),
                              (void *)PySequence_Fast_ITEMS(members), count * sizeof(void *)) == 0);
    Py_DECREF(now);
    return same;
}

int flatten_like(Core *core, const Shadow *shadow, PyObject *value, PyObject **parts) {
    if (is_leaf(value) || PyList_CheckExact(value) ||
        (PyDict_CheckExact(value) && has_plain_keys(value))) {
        return 0;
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
    if (!leaf_equal(shadow->values[0], PyList_GET_ITEM(*parts, 0))) {
        Py_CLEAR(*parts);
        return 0;
    }
    return 1;
}

static int items_match(Core *core, Shadow *shadow, PyObject *list) {
    for (Py_ssize_t slot = 0; PyList_GET_SIZE(list) == shadow->count; slot++) {
        if (slot == shadow->count) {
            return 1;
        }
        int matches = slot_matches(core, shadow->values[slot], shadow->children[slot],
                                   PyList_GET_ITEM(list, slot));
        if (matches <= 0) {
            return matches;
        }
    }
    return 0;
}

static int entries_match(Core *core, Shadow *shadow, PyObject *dict) {
    Py_ssize_t position = 0;
    PyObject *key, *value;
    for (Py_ssize_t slot = 0; PyDict_GET_SIZE(dict) == shadow->count; slot++) {
        if (slot == shadow->count) {
            return 1;
        }
        if (!PyDict_Next(dict, &position, &key, &value) || !leaf_equal(shadow->keys[slot], key)) {
            break;
        }
        int matches = slot_matches(core, shadow->values[slot], shadow->children[slot], value);
        if (matches <= 0) {
            return matches;
        }
    }
    return 0;
}

static int parts_match(Core *core, Shadow *shadow, PyObject *value) {
    PyObject *parts;
    int matches = flatten_like(core, shadow, value, &parts);
    if (matches > 0) {
        matches = items_match(core, shadow, parts);
        Py_DECREF(parts);
    }
    return matches;
}

/* Whether `live` is known, without flattening it, to hold the same children. */
static int same_children(Shadow *shadow, PyObject *live) {
    switch (shadow->kind) {
    case SHADOW_LIST:
        return same_items(shadow, live);
    case SHADOW_DICT:
        return same_entries(shadow, live);
    default:
        if (shadow->members != NULL) {
            return same_members(shadow->members, live);
        }
        return tag_code(shadow->values[0]) < CODE_FIRST_MUTABLE || shadow_version_holds(shadow);
    }
}

int container_intact(Core *core, PyObject *live, Shadow *shadow) {
    int same = same_children(shadow, live);
    if (same > 0) {
        return children_intact(core, shadow);
    }
    return same == 0 && shadow->kind == SHADOW_OBJECT ? parts_match(core, shadow, live) : same;
}

int slot_matches(Core *core, PyObject *live, Shadow *shadow, PyObject *value) {
    if (shadow == NULL) {
        return leaf_equal(live, value);
    }
    int matches = value == live ? same_children(shadow, live) : 0;
    if (matches > 0) {
        for (Py_ssize_t slot = 0; matches > 0 && shadow->mutable_count > 0 && slot < shadow->count;
             slot++) {
            PyObject *child = shadow->values[slot];
            matches = slot_matches(core, child, shadow->children[slot], child);
        }
    } else if (matches == 0) {
        Py_INCREF(value);
        if (shadow->kind == SHADOW_LIST) {
            matches = PyList_CheckExact(value) ? items_match(core, shadow, value) : 0;
        } else if (shadow->kind == SHADOW_DICT) {
            matches = PyDict_CheckExact(value) ? entries_match(core, shadow, value) : 0;
        } else {
            matches = parts_match(core, shadow, value);
        }
        Py_DECREF(value);
    }
    return matches;
}

Py_ssize_t skip_intact_items(Core *core, Shadow *shadow, PyObject *list, Py_ssize_t start) {
    Py_ssize_t slot = start;
    while (slot < shadow->count && slot < PyList_GET_SIZE(list) &&
           PyList_GET_ITEM(list, slot) == shadow->values[slot]) {
        int intact = slot_intact(core, shadow->values[slot], shadow->children[slot]);
        if (intact <= 0) {
            return intact < 0 ? -1 : slot;
        }
        slot++;
    }
    return slot;
}
