#include "tracker_parts.h"

#include "collections.h"
#include "compare.h"
#include "operation.h"

int saved_state(const Tracker *self, PyObject **live, Shadow **shadow) {
    *live = NULL;
    *shadow = NULL;
    if (self->shadow == NULL || self->shadow->kind != SHADOW_DICT) {
        return 0;
    }
    Py_ssize_t slot = shadow_find(self->shadow, self->core->state_name);
    if (slot >= 0 && slot < self->shadow->count) {
        *live = self->shadow->values[slot];
        *shadow = self->shadow->children[slot];
    }
    return slot < 0 ? -1 : 0;
}

/* The slot that `step` names; -1 with KeyError if there is none. */
static Py_ssize_t slot_at(Shadow *shadow, PyObject *step) {
    Py_ssize_t slot = -1;
    if (shadow != NULL) {
        slot = shadow->kind == SHADOW_DICT ? shadow_find(shadow, step)
                                           : number_up_to(step, shadow->count - 1);
    }
    if (slot >= 0 && slot < shadow->count) {
        return slot;
    }
    if (!PyErr_Occurred()) {
        PyErr_SetString(PyExc_KeyError, "nothing is saved at that path");
    }
    return -1;
}

static PyObject *raw_at(const Tracker *self, PyObject *const *path, Py_ssize_t length) {
    PyObject *live = self->live;
    Shadow *shadow = self->shadow;
    for (Py_ssize_t i = 0; i < length; i++) {
        Py_ssize_t slot = slot_at(shadow, path[i]);
        if (slot < 0) {
            return NULL;
        }
        live = shadow->values[slot];
        shadow = shadow->children[slot];
    }
    return shadow_raw(live, shadow);
}

PyObject *tracker_raw(Tracker *self, PyObject *const *path, Py_ssize_t length) {
    if (check_not_saving(self) < 0 || check_saved(self) < 0) {
        return NULL;
    }
    /* Without the collector no Python code runs, so no other thread finds the tracker in use. */
    bool paused = PyGC_Disable();
    PyObject *raw = raw_at(self, path, length);
    if (paused) {
        PyGC_Enable();
    }
    return raw;
}

static int begin_reading(Tracker *self, PyObject **live, Shadow **shadow) {
    if (check_free(self, false) < 0) {
        return -1;
    }
    self->readers++;
    if (saved_state(self, live, shadow) == 0 && *live == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "no state has been saved");
    }
    if (*live == NULL) {
        self->readers--;
        return -1;
    }
    return 0;
}

static bool is_among(PyObject *key, PyObject *const *keys, Py_ssize_t count) {
    while (count > 0 && !leaf_equal(key, keys[count - 1])) {
        count--;
    }
    return count > 0;
}

/* For a state that still has the very values that were saved. */
static int others_match(Core *core, Shadow *shadow, PyObject *const *skipped, Py_ssize_t count) {
    int same = 1;
    for (Py_ssize_t slot = 0; same > 0 && slot < shadow->count; slot++) {
        PyObject *live = shadow->values[slot];
        Shadow *child = shadow->children[slot];
        if (shadow_can_change(child) && !is_among(shadow->keys[slot], skipped, count) &&
            (same = slot_intact(core, live, child)) == 0) {
            same = slot_matches(core, live, child, live);
        }
    }
    return same;
}

static int state_matches(Core *core, PyObject *live, Shadow *shadow, PyObject *state,
                         PyObject *const *skipped, Py_ssize_t count) {
    if (count > 0 && state == live && shadow->kind == SHADOW_DICT && same_entries(shadow, state)) {
        return others_match(core, shadow, skipped, count);
    }
    int same = state == live ? slot_intact(core, live, shadow) : 0;
    return same == 0 ? slot_matches(core, live, shadow, state) : same;
}

PyObject *tracker_changed(Tracker *self, PyObject *const *skipped, Py_ssize_t count) {
    PyObject *live;
    Shadow *shadow;
    if (begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *state = live_state(self);
    int same = state == NULL ? -1 : state_matches(self->core, live, shadow, state, skipped, count);
    self->readers--;
    Py_XDECREF(state);
    return same < 0 ? NULL : PyBool_FromLong(!same);
}

static size_t bulk_of(const Shadow *shadow) {
    if (!shadow_can_change(shadow)) {
        return 0;
    }
    int code = shadow->kind == SHADOW_OBJECT ? tag_code(shadow->values[0]) : 0;
    if (is_array_code(code) || code == CODE_CUSTOM || code >= CODE_FIRST_TABLE) {
        return shadow->size;
    }
    size_t bulk = 0;
    for (Py_ssize_t slot = 0; shadow->mutable_count > 0 && slot < shadow->count; slot++) {
        bulk += bulk_of(shadow->children[slot]);
    }
    return bulk;
}

PyObject *tracker_bulk(Tracker *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *live;
    Shadow *shadow;
    if (begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *sizes = PyDict_New();
    Py_ssize_t count = shadow != NULL && shadow->kind == SHADOW_DICT ? shadow->count : 0;
    for (Py_ssize_t slot = 0; sizes != NULL && slot < count; slot++) {
        size_t bulk = bulk_of(shadow->children[slot]);
        PyObject *size = PyLong_FromSize_t(bulk);
        if (size == NULL || (bulk > 0 && PyDict_SetItem(sizes, shadow->keys[slot], size) < 0)) {
            Py_CLEAR(sizes);
        }
        Py_XDECREF(size);
    }
    self->readers--;
    return sizes;
}

PyObject *tracker_saved(Tracker *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *live;
    Shadow *shadow;
    if (begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *state = shadow_value(self->core, live, shadow);
    self->readers--;
    return state;
}

/* The state's own value if the slot still describes it. Otherwise `stand_in`, or if that is None a
 * copy of what was saved. */
static PyObject *value_before(Core *core, Shadow *shadow, Py_ssize_t slot, PyObject *state,
                              PyObject *stand_in) {
    PyObject *live = shadow->values[slot];
    Shadow *child = shadow->children[slot];
    PyObject *value = Py_XNewRef(PyDict_GetItemWithError(state, shadow->keys[slot]));
    if (value == NULL && PyErr_Occurred()) {
        return NULL;
    }
    int same = value == live ? slot_intact(core, live, child) : 0;
    if (same == 0 && value != NULL) {
        same = slot_matches(core, live, child, value);
    }
    if (same > 0) {
        return value;
    }
    Py_XDECREF(value);
    if (same < 0) {
        return NULL;
    }
    return stand_in == Py_None ? shadow_value(core, live, child) : Py_NewRef(stand_in);
}

PyObject *tracker_before_changes(Tracker *self, PyObject *args) {
    PyObject *live, *stand_in = Py_None;
    Shadow *shadow;
    if (!PyArg_ParseTuple(args, "|O:before_changes", &stand_in) ||
        begin_reading(self, &live, &shadow) < 0) {
        return NULL;
    }
    PyObject *state = live_state(self), *before = NULL;
    if (state != NULL && (shadow == NULL || shadow->kind != SHADOW_DICT)) {
        before = shadow_value(self->core, live, shadow);
    } else if (state != NULL) {
        before = PyDict_New();
        for (Py_ssize_t slot = 0; before != NULL && slot < shadow->count; slot++) {
            PyObject *value = value_before(self->core, shadow, slot, state, stand_in);
            if (value == NULL || PyDict_SetItem(before, shadow->keys[slot], value) < 0) {
                Py_CLEAR(before);
            }
            Py_XDECREF(value);
        }
    }
    self->readers--;
    Py_XDECREF(state);
    return before;
}
