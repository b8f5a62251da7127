#include "settle.h"

#include "collections.h"
#include "compare.h"

/* Other values may come back as another class, as an exception does, or show a mutable one. */
static bool comes_back_the_same(const Shadow *shadow, int last_code) {
    if (shadow == NULL) {
        return true;
    }
    bool same = !shadow_can_change(shadow) && tag_code(shadow->values[0]) <= last_code;
    for (Py_ssize_t slot = 1; same && slot < shadow->count; slot++) {
        same = comes_back_the_same(shadow->children[slot], CODE_NUMPY_SCALAR);
    }
    return same;
}

int settle_member(Core *core, Shadow *shadow, Py_ssize_t slot, PyObject *member) {
    if (Py_TYPE(member) != Py_TYPE(shadow->values[slot]) ||
        !comes_back_the_same(shadow->children[slot], CODE_NAMED_TUPLE)) {
        return 0;
    }
    int matches = slot_matches(core, shadow->values[slot], shadow->children[slot], member);
    if (matches > 0) {
        Py_SETREF(shadow->values[slot], Py_NewRef(member));
    }
    return matches;
}

PyObject *rebuild_from(Core *core, const Shadow *shadow) {
    PyObject *parts = PyList_New(shadow->count);
    if (parts == NULL) {
        return NULL;
    }
    for (Py_ssize_t slot = 0; slot < shadow->count; slot++) {
        PyList_SET_ITEM(parts, slot, Py_NewRef(shadow->values[slot]));
    }
    PyObject *rebuilt = rebuild_object(core, parts);
    Py_DECREF(parts);
    return rebuilt;
}

/* Puts the slot's value under `key`. Returns 0 if that cannot be found, as NaN may not be. */
static int replace_value(PyObject *mapping, PyObject *key, PyObject *value) {
    Py_ssize_t size = PyDict_GET_SIZE(mapping);
    return PyDict_SetItem(mapping, key, value) < 0 ? -1 : PyDict_GET_SIZE(mapping) == size;
}

/* Whether the collection holds just the shadow's parts, or could be given them: `is_editable` says
 * that it is a mapping that nobody else can see. */
static int settle_members(Core *core, PyObject *live, Shadow *shadow, PyObject *collection,
                          bool is_editable) {
    PyObject *parts;
    int holds = flatten_like(core, live, shadow, collection, &parts);
    if (holds <= 0) {
        return holds;
    }
    PyObject **held = list_items(parts);
    holds = PyList_GET_SIZE(parts) == shadow->count;
    for (Py_ssize_t slot = 1; holds > 0 && slot < shadow->count; slot++) {
        slot += common_prefix(held + slot, shadow->values + slot, shadow->count - slot);
        if (slot < shadow->count && (holds = settle_member(core, shadow, slot, held[slot])) == 0 &&
            is_editable && slot % 2 == 0) {
            holds = replace_value(collection, held[slot - 1], shadow->values[slot]);
        }
    }
    Py_DECREF(parts);
    return holds;
}

/* NULL with no exception if it has to be built again. */
static PyObject *settled_collection(Core *core, PyObject *live, Shadow *shadow, PyObject *value) {
    int holds = value == live ? settle_members(core, live, shadow, value, false) : 0;
    if (holds != 0) {
        return holds < 0 ? NULL : Py_NewRef(value);
    }
    int code = tag_code(shadow->values[0]);
    if (!is_mapping_code(code) || code == CODE_ORDERED_DICT || !PyDict_Check(value)) {
        return NULL;
    }
    /* Unlike building it again, copying hashes no key. */
    PyObject *copy = PyDict_CheckExact(value) ? copy_container(value)
                                              : PyObject_CallMethodNoArgs(value, core->copy_name);
    if (copy != NULL &&
        (!PyDict_Check(copy) || settle_members(core, live, shadow, copy, true) <= 0)) {
        Py_CLEAR(copy);
    }
    return copy;
}

int settle_object(Core *core, PyObject **live, Shadow *shadow, PyObject *value) {
    int code = tag_code(shadow->values[0]);
    PyObject *settled = NULL;
    if (is_collection_code(code)) {
        settled = settled_collection(core, *live, shadow, value);
    } else if (value == *live &&
               (is_array_code(code) || object_holds_parts(core, shadow, value) > 0)) {
        settled = Py_NewRef(value);
    }
    if (settled == NULL && !PyErr_Occurred()) {
        settled = rebuild_from(core, shadow);
    }
    if (settled == NULL || shadow_attach(core, shadow, settled) < 0) {
        Py_XDECREF(settled);
        return -1;
    }
    Py_SETREF(*live, settled);
    return 0;
}
