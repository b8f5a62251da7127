#include "reclaim.h"

#include "compare.h"
#include "structures.h"

/* The slot's, and that of the container around it. */
enum { OWN_REFERENCES = 2 };

typedef struct {
    Core *core;
    bool has_paused_collector;
} Reclaimer;

typedef int (*Restore)(const Reclaimer *self, PyObject **live, Shadow *shadow);

/* Restores each child that can change, and puts it into `container`, which is ours alone. */
static int restore_children(const Reclaimer *self, PyObject *container, Shadow *shadow,
                            Restore restore) {
    for (Py_ssize_t slot = 0; shadow->mutable_count > 0 && slot < shadow->count; slot++) {
        if (!shadow_can_change(shadow->children[slot])) {
            continue;
        }
        const PyObject *before = shadow->values[slot]; /* `container` keeps it alive */
        shadow_exclude(shadow, slot);
        int status = restore(self, &shadow->values[slot], shadow->children[slot]);
        shadow_include(shadow, slot);
        PyObject *child = shadow->values[slot];
        if (status == 0 && child != before) {
            status = shadow->kind == SHADOW_DICT
                         ? PyDict_SetItem(container, shadow->keys[slot], child)
                         : PyList_SetItem(container, slot, Py_NewRef(child));
        }
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *list_of_slots(const Shadow *shadow) {
    PyObject *list = PyList_New(shadow->count);
    for (Py_ssize_t slot = 0; list != NULL && slot < shadow->count; slot++) {
        PyList_SET_ITEM(list, slot, Py_NewRef(shadow->values[slot]));
    }
    return list;
}

static PyObject *dict_of_slots(PyObject *live, Shadow *shadow) {
    PyObject *dict = PyDict_New();
    if (dict == NULL || shadow->count == 0) {
        return dict;
    }
    /* A table is copied several times faster than it is filled. No Python runs in between. */
    bool is_intact = same_entries(shadow, live);
    int status = is_intact ? PyDict_Update(dict, live) : 0;
    for (Py_ssize_t slot = 0; !is_intact && status == 0 && slot < shadow->count; slot++) {
        status = PyDict_SetItem(dict, shadow->keys[slot], shadow->values[slot]);
    }
    if (status < 0) {
        Py_CLEAR(dict);
    }
    return dict;
}

/* Python code, and with it other threads, must not find the collector off. */
static PyObject *rebuilt(const Reclaimer *self, PyObject *parts, const Shadow *shadow) {
    bool resumes = self->has_paused_collector && shadow->proof != PROOF_STRUCTURE;
    if (resumes) {
        PyGC_Enable();
    }
    PyObject *value = rebuild_object(self->core, parts);
    if (resumes) {
        PyGC_Disable();
    }
    return value;
}

/* Whoever can reach a container can reach all that is in it, so every level is new. */
static int replace(const Reclaimer *self, PyObject **live, Shadow *shadow) {
    PyObject *copy =
        shadow->kind == SHADOW_DICT ? dict_of_slots(*live, shadow) : list_of_slots(shadow);
    if (copy != NULL && restore_children(self, copy, shadow, replace) < 0) {
        Py_CLEAR(copy);
    }
    if (copy != NULL && shadow->kind == SHADOW_OBJECT) {
        Py_SETREF(copy, rebuilt(self, copy, shadow));
    }
    if (copy == NULL) {
        return -1;
    }
    int status = shadow_attach(self->core, shadow, copy);
    Py_SETREF(*live, copy);
    return status;
}

/* Only of a tuple and an ordinary structure is it known which references they hold. */
static bool is_unshared(const Core *core, PyObject *live, const Shadow *shadow) {
    if (Py_REFCNT(live) != OWN_REFERENCES) {
        return false;
    }
    if (shadow->kind != SHADOW_OBJECT || PyTuple_CheckExact(live)) {
        return true;
    }
    return shadow->proof == PROOF_STRUCTURE && (PyObject *)Py_TYPE(live) == shadow->witness &&
           structure_is_unshared(core, live, shadow->values[PART_TAG]);
}

static bool is_all_unshared(const Core *core, PyObject *live, const Shadow *shadow) {
    if (!is_unshared(core, live, shadow)) {
        return false;
    }
    for (Py_ssize_t slot = 0, left = shadow->mutable_count; left > 0 && slot < shadow->count;
         slot++) {
        if (shadow_can_change(shadow->children[slot])) {
            if (!is_all_unshared(core, shadow->values[slot], shadow->children[slot])) {
                return false;
            }
            left--;
        }
    }
    return true;
}

static bool has_same_children(PyObject *live, Shadow *shadow) {
    if (shadow->kind == SHADOW_DICT) {
        return same_entries(shadow, live);
    }
    return PyList_GET_SIZE(live) == shadow->count &&
           (shadow->count == 0 || memcmp((void *)list_items(live), (void *)shadow->values,
                                         (size_t)shadow->count * sizeof(void *)) == 0);
}

/* It asks who can reach a value before it asks whether that is intact. In the other order, another
 * thread could change the value and let go of it in between. */
static int keep_or_replace(const Reclaimer *self, PyObject **live, Shadow *shadow) {
    Core *core = self->core;
    if (!shadow_can_change(shadow)) {
        return 0;
    }
    if (shadow->kind == SHADOW_OBJECT) {
        int stays = is_all_unshared(core, *live, shadow) ? slot_intact(core, *live, shadow) : 0;
        return stays == 0 ? replace(self, live, shadow) : Py_MIN(stays, 0);
    }
    if (!is_unshared(core, *live, shadow) || !has_same_children(*live, shadow)) {
        return replace(self, live, shadow);
    }
    return restore_children(self, *live, shadow, keep_or_replace) < 0
               ? -1
               : shadow_attach(core, shadow, *live);
}

/* Collections in the middle would soon age the copies, and so bring about full collections. */
int reclaim(Core *core, PyObject **live, Shadow *shadow) {
    Reclaimer self = {core, PyGC_Disable()};
    int status = keep_or_replace(&self, live, shadow);
    if (self.has_paused_collector) {
        PyGC_Enable();
    }
    return status;
}
