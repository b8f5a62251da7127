#include "shadow.h"

#include "collections.h"
#include "encode.h"
#include "structures.h"
#include "watch.h"

enum { CONTAINER_HEADER_SIZE = 5, UNINDEXED_KEYS = 16 };

/* The arrays share one block: values, children, then keys if it is a dict. */
static int reserve(Shadow *shadow, Py_ssize_t capacity) {
    bool keyed = shadow->kind == SHADOW_DICT;
    PyObject **block = (PyObject **)PyMem_Malloc((size_t)capacity * (2 + keyed) * sizeof(void *));
    if (block == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    if (shadow->count > 0) {
        size_t used = (size_t)shadow->count * sizeof(void *);
        memcpy((void *)block, (void *)shadow->values, used);
        memcpy((void *)(block + capacity), (void *)shadow->children, used);
        if (keyed) {
            memcpy((void *)(block + 2 * capacity), (void *)shadow->keys, used);
        }
    }
    PyMem_Free((void *)shadow->values);
    shadow->values = block;
    shadow->children = (Shadow **)(block + capacity);
    shadow->keys = keyed ? block + 2 * capacity : NULL;
    shadow->capacity = capacity;
    return 0;
}

static size_t slot_size(const Shadow *shadow, Py_ssize_t slot) {
    const Shadow *child = shadow->children[slot];
    return (shadow->keys == NULL ? 0 : leaf_size(shadow->keys[slot])) +
           (child == NULL ? leaf_size(shadow->values[slot]) : child->size);
}

void shadow_include(Shadow *shadow, Py_ssize_t slot) {
    shadow->size += slot_size(shadow, slot);
    shadow->mutable_count += shadow_can_change(shadow->children[slot]);
}

void shadow_exclude(Shadow *shadow, Py_ssize_t slot) {
    shadow->size -= slot_size(shadow, slot);
    shadow->mutable_count -= shadow_can_change(shadow->children[slot]);
}

static void release_slot(Shadow *shadow, Py_ssize_t slot) {
    shadow_free(shadow->children[slot]);
    shadow->children[slot] = NULL;
    Py_CLEAR(shadow->values[slot]);
    if (shadow->keys != NULL) {
        Py_CLEAR(shadow->keys[slot]);
    }
}

void shadow_clear(Shadow *shadow, Py_ssize_t slot) {
    shadow_exclude(shadow, slot);
    release_slot(shadow, slot);
    Py_CLEAR(shadow->index);
}

void shadow_free(Shadow *shadow) {
    if (shadow == NULL) {
        return;
    }
    for (Py_ssize_t slot = 0; slot < shadow->count; slot++) {
        release_slot(shadow, slot);
    }
    Py_XDECREF(shadow->witness);
    Py_XDECREF(shadow->index);
    PyMem_Free((void *)shadow->values);
    PyMem_Free(shadow);
}

int shadow_traverse(const Shadow *shadow, visitproc visit, void *arg) {
    Py_VISIT(shadow->witness);
    for (Py_ssize_t slot = 0; slot < shadow->count; slot++) {
        if (shadow->children[slot] != NULL) {
            Py_VISIT(shadow->values[slot]);
            int status = shadow_traverse(shadow->children[slot], visit, arg);
            if (status != 0) {
                return status;
            }
        }
    }
    return 0;
}

static void open_gap(void *array, Py_ssize_t start, Py_ssize_t removed, Py_ssize_t added,
                     Py_ssize_t count) {
    void **gap = (void **)array + start;
    memmove((void *)(gap + added), (void *)(gap + removed),
            (size_t)(count - start - removed) * sizeof(void *));
    memset((void *)gap, 0, (size_t)added * sizeof(void *));
}

int shadow_splice(Shadow *shadow, Py_ssize_t start, Py_ssize_t removed, Py_ssize_t added) {
    Py_ssize_t count = shadow->count - removed + added;
    if (count > shadow->capacity && reserve(shadow, count + count / 4 + 2) < 0) {
        return -1;
    }
    for (Py_ssize_t slot = start; slot < start + removed; slot++) {
        shadow_clear(shadow, slot);
    }
    open_gap((void *)shadow->values, start, removed, added, shadow->count);
    open_gap((void *)shadow->children, start, removed, added, shadow->count);
    if (shadow->keys != NULL) {
        open_gap((void *)shadow->keys, start, removed, added, shadow->count);
    }
    shadow->count = count;
    return 0;
}

/* A class that has gained a field puts an item into its tuple that is in no slot, and one without
 * __slots__ takes attributes. */
static bool is_just_its_fields(const Shadow *shadow, PyObject *named) {
    bool same = PyTuple_Check(named) && Py_TYPE(named)->tp_dictoffset == 0 &&
                2 * PyTuple_GET_SIZE(named) + 1 == shadow->count;
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(named); i++) {
        same = PyTuple_GET_ITEM(named, i) == shadow->values[2 * i + 2];
    }
    return same;
}

static void watch(const Core *core, Shadow *shadow, PyObject *dict) {
    shadow->version = watch_dict(core, dict);
    if (shadow->version != NULL) {
        shadow->saved_version = *shadow->version;
    }
}

static int choose_proof(Core *core, Shadow *shadow, PyObject *live) {
    int code = tag_code(shadow->values[0]);
    shadow->proof = PROOF_NONE;
    shadow->version = NULL;
    if (code < CODE_FIRST_MUTABLE) {
        if (code != CODE_NAMED_TUPLE || is_just_its_fields(shadow, live)) {
            shadow->proof = PROOF_IMMUTABLE;
        }
    } else if (is_collection_code(code) || is_array_code(code)) {
        return collection_choose_proof(core, shadow, live);
    } else if (is_structure_code(code)) {
        return structure_choose_proof(core, shadow, live);
    }
    return 0;
}

int shadow_attach(Core *core, Shadow *shadow, PyObject *live) {
    if (shadow->kind == SHADOW_DICT) {
        watch(core, shadow, live);
    }
    return shadow->kind == SHADOW_OBJECT ? choose_proof(core, shadow, live) : 0;
}

/* Fills the next slot from `raw`, and returns its live value, borrowed. */
static PyObject *build_slot(Core *core, Shadow *shadow, PyObject *key, PyObject *raw, int depth) {
    Py_ssize_t slot = shadow->count;
    Shadow *child = NULL;
    PyObject *live = slot == 0 && shadow->kind == SHADOW_OBJECT
                         ? Py_NewRef(raw)
                         : shadow_build(core, raw, depth + 1, &child);
    if (live != NULL) {
        shadow->values[slot] = live;
        shadow->children[slot] = child;
        if (key != NULL) {
            shadow->keys[slot] = Py_NewRef(key);
        }
        shadow->count++;
        shadow_include(shadow, slot);
    }
    return live;
}

static PyObject *build_dict(Core *core, Shadow *shadow, PyObject *raw, int depth) {
    Py_ssize_t position = 0;
    PyObject *key, *value;
    while (shadow->count < shadow->capacity && PyDict_Next(raw, &position, &key, &value)) {
        PyObject *live = build_slot(core, shadow, key, value, depth);
        if (live == NULL || (live != value && PyDict_SetItem(raw, key, live) < 0)) {
            return NULL;
        }
    }
    return Py_NewRef(raw);
}

static PyObject *build_list(Core *core, Shadow *shadow, PyObject *raw, int depth) {
    for (Py_ssize_t i = 0; i < Py_MIN(shadow->capacity, PyList_GET_SIZE(raw)); i++) {
        PyObject *item = PyList_GET_ITEM(raw, i);
        PyObject *live = build_slot(core, shadow, NULL, item, depth);
        if (live == NULL || (live != item && PyList_SetItem(raw, i, Py_NewRef(live)) < 0)) {
            return NULL;
        }
    }
    return shadow->kind == SHADOW_OBJECT ? rebuild_object(core, raw) : Py_NewRef(raw);
}

PyObject *shadow_build(Core *core, PyObject *raw, int depth, Shadow **shadow) {
    *shadow = NULL;
    if (is_leaf(raw)) {
        return Py_NewRef(raw);
    }
    if (check_raw_container(core, raw, depth) < 0) {
        return NULL;
    }
    Shadow *built = PyMem_Malloc(sizeof(Shadow));
    if (built == NULL) {
        return PyErr_NoMemory();
    }
    bool keyed = PyDict_CheckExact(raw);
    *built = (Shadow){
        .kind = keyed                       ? SHADOW_DICT
                : is_tagged_list(core, raw) ? SHADOW_OBJECT
                                            : SHADOW_LIST,
        .size = CONTAINER_HEADER_SIZE,
    };
    PyObject *live = NULL;
    if (reserve(built, keyed ? PyDict_GET_SIZE(raw) : PyList_GET_SIZE(raw)) == 0) {
        live = keyed ? build_dict(core, built, raw, depth) : build_list(core, built, raw, depth);
    }
    if (live == NULL || shadow_attach(core, built, live) < 0) {
        Py_XDECREF(live);
        shadow_free(built);
        return NULL;
    }
    *shadow = built;
    return live;
}

/* Slots added since the index was built are at the end; removing any discards the index. */
static int extend_index(Shadow *shadow) {
    if (shadow->index == NULL) {
        PyObject *index = PyDict_New();
        if (index == NULL) {
            return -1;
        }
        Py_XSETREF(shadow->index, index);
    }
    for (Py_ssize_t slot = PyDict_GET_SIZE(shadow->index); slot < shadow->count; slot++) {
        PyObject *number = PyLong_FromSsize_t(slot);
        int status =
            number == NULL ? -1 : PyDict_SetItem(shadow->index, shadow->keys[slot], number);
        Py_XDECREF(number);
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

Py_ssize_t shadow_find(Shadow *shadow, PyObject *key) {
    if (shadow->count <= UNINDEXED_KEYS || !is_plain_key(key)) {
        Py_ssize_t slot = 0;
        while (slot < shadow->count && !leaf_equal(shadow->keys[slot], key)) {
            slot++;
        }
        return slot;
    }
    if (extend_index(shadow) < 0) {
        return -1;
    }
    PyObject *number = PyDict_GetItemWithError(shadow->index, key);
    if (number == NULL) {
        return PyErr_Occurred() ? -1 : shadow->count;
    }
    return PyLong_AsSsize_t(number);
}

int shadow_encode(Buffer *out, PyObject *live, const Shadow *shadow) {
    if (shadow == NULL) {
        return is_tag(out->core, live) ? encode_tag(out, live) : encode_value(out, live, 0);
    }
    size_t count = (size_t)shadow->count;
    if ((shadow->kind == SHADOW_DICT ? pack_map(out, count) : pack_array(out, count)) < 0) {
        return -1;
    }
    for (size_t slot = 0; slot < count; slot++) {
        if ((shadow->keys != NULL && encode_value(out, shadow->keys[slot], 0) < 0) ||
            shadow_encode(out, shadow->values[slot], shadow->children[slot]) < 0) {
            return -1;
        }
    }
    return 0;
}

PyObject *shadow_value(Core *core, PyObject *live, const Shadow *shadow) {
    if (!shadow_can_change(shadow)) {
        return Py_NewRef(live);
    }
    PyObject *copy = shadow->kind == SHADOW_DICT ? PyDict_New() : PyList_New(0);
    for (Py_ssize_t slot = 0; copy != NULL && slot < shadow->count; slot++) {
        PyObject *child = shadow_value(core, shadow->values[slot], shadow->children[slot]);
        if (child == NULL || (shadow->keys != NULL ? PyDict_SetItem(copy, shadow->keys[slot], child)
                                                   : PyList_Append(copy, child)) < 0) {
            Py_CLEAR(copy);
        }
        Py_XDECREF(child);
    }
    if (copy != NULL && shadow->kind == SHADOW_OBJECT) {
        Py_SETREF(copy, rebuild_object(core, copy));
    }
    return copy;
}

PyObject *shadow_raw(PyObject *live, const Shadow *shadow) {
    if (shadow == NULL) {
        return Py_NewRef(live);
    }
    PyObject *raw = shadow->kind == SHADOW_DICT ? PyDict_New() : PyList_New(shadow->count);
    for (Py_ssize_t slot = 0; raw != NULL && slot < shadow->count; slot++) {
        PyObject *child = shadow_raw(shadow->values[slot], shadow->children[slot]);
        if (child != NULL && shadow->kind != SHADOW_DICT) {
            PyList_SET_ITEM(raw, slot, child);
            continue;
        }
        if (child == NULL || PyDict_SetItem(raw, shadow->keys[slot], child) < 0) {
            Py_CLEAR(raw);
        }
        Py_XDECREF(child);
    }
    return raw;
}
