#include "diff_parts.h"

#include "compare.h"
#include "copy.h"
#include "decode.h"
#include "encode.h"
#include "operation.h"
#include "settle.h"

enum {
    /* By how much a container's operations may exceed the container itself. */
    PATCH_SLACK = 256,
    /* Each splice moves the rest of its list, here and on loading. */
    MAX_SPLICES = 256,
    SEARCH_STEPS_PER_ITEM = 4,
};

static Patch patch(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value,
                   const Path *path);

static int write_path(Buffer *out, const Path *path) {
    if (path->depth == 0) {
        return 0;
    }
    if (write_path(out, path->parent) < 0) {
        return -1;
    }
    return path->key != NULL ? encode_value(out, path->key, 0) : pack_int64(out, path->index);
}

static int begin_operation(Differ *differ, Operation operation, const Path *path, int operands) {
    Buffer *out = &differ->out;
    differ->operations++;
    if (pack_array(out, 1 + (size_t)path->depth + (size_t)operands) < 0 ||
        pack_uint8(out, (uint8_t)operation) < 0) {
        return -1;
    }
    return write_path(out, path);
}

int begin_splice(Differ *differ, const Path *path, Py_ssize_t start, Py_ssize_t removed) {
    if (begin_operation(differ, OP_SPLICE, path, 3) < 0 || pack_int64(&differ->out, start) < 0) {
        return -1;
    }
    return pack_int64(&differ->out, removed);
}

static bool outgrown(const Differ *differ, const Shadow *shadow, size_t start) {
    return differ->out.size - start > shadow->size + PATCH_SLACK && shadow != differ->never_whole;
}

PyObject *encode_and_copy(Buffer *out, PyObject *value, int depth) {
    size_t start = out->size;
    /* A copy would hide from the encoder that many values hold the same container. */
    PyObject *raw = is_leaf(value)                           ? Py_NewRef(value)
                    : out->repeats.weight > UNWATCHED_WEIGHT ? NULL
                                                             : copy_if_plain(value, depth);
    if ((raw == NULL && PyErr_Occurred()) ||
        encode_value(out, raw == NULL ? value : raw, depth) < 0) {
        Py_XDECREF(raw);
        return NULL;
    }
    Findings findings;
    return raw != NULL
               ? raw
               : decode_raw(out->core, out->data + start, out->size - start, 0, NULL, &findings);
}

int adopt(Buffer *out, PyObject **live, Shadow **shadow, PyObject *value, int depth) {
    Shadow *built = NULL;
    PyObject *copy = encode_and_copy(out, value, depth);
    if (copy != NULL) {
        Py_SETREF(copy, shadow_build(out->core, copy, depth, &built));
    }
    if (copy == NULL) {
        return -1;
    }
    shadow_free(*shadow);
    *shadow = built;
    Py_XSETREF(*live, copy);
    return 0;
}

/* Makes a slot of `parent`, filled or empty, describe `value`. */
static int update_slot(Differ *differ, Shadow *parent, PyObject *value, const Path *path) {
    Py_ssize_t slot = path->index;
    PyObject **live = &parent->values[slot];
    Shadow **shadow = &parent->children[slot];
    if (*live != NULL) {
        if (*shadow == NULL && leaf_equal(*live, value)) {
            return 0;
        }
        shadow_exclude(parent, slot);
    }
    size_t start = differ->out.size, operations = differ->operations;
    size_t copying_cost = differ->copying_cost;
    Patch patched = *shadow == NULL ? patch_leaf(differ, live, value, path)
                                    : patch(differ, live, *shadow, value, path);
    if (patched == PATCH_GAVE_UP) {
        differ->out.size = start;
        differ->operations = operations;
        differ->copying_cost = copying_cost;
        if (begin_operation(differ, OP_SET, path, 1) < 0 ||
            adopt(&differ->out, live, shadow, value, differ->depth + path->depth) < 0) {
            return -1;
        }
    } else if (patched == PATCH_FAILED) {
        return -1;
    }
    shadow_include(parent, slot);
    return 0;
}

/* ---- Lists, and the parts of objects ---- */

/* Puts the slot's object where `item` was, unless the list has changed meanwhile. */
static void put_item(PyObject *list, Py_ssize_t index, PyObject *item, PyObject *live) {
    if (live != item && index < PyList_GET_SIZE(list) && PyList_GET_ITEM(list, index) == item) {
        PyList_SetItem(list, index, Py_NewRef(live));
    }
}

/* Encodes items for nothing, so that one which is there too often is refused before it is copied.
 */
static int try_items(Core *core, PyObject *list, Py_ssize_t start, Py_ssize_t end, int depth) {
    Buffer trial;
    buffer_init(&trial, core);
    int status = 0;
    for (Py_ssize_t i = start; status == 0 && i < Py_MIN(end, PyList_GET_SIZE(list)); i++) {
        if ((status = encode_value(&trial, PyList_GET_ITEM(list, i), depth)) < 0) {
            error_within_item(core, list, i);
        }
    }
    buffer_release(&trial);
    return status;
}

static int splice(Differ *differ, Shadow *shadow, PyObject *list, const Path *path,
                  Py_ssize_t start, Py_ssize_t removed, Py_ssize_t added) {
    Buffer *out = &differ->out;
    if (begin_splice(differ, path, start, removed) < 0 || pack_array(out, (size_t)added) < 0 ||
        shadow_splice(shadow, start, removed, added) < 0) {
        return -1;
    }
    int depth = differ->depth + path->depth + 1;
    bool is_tried = false;
    for (Py_ssize_t slot = start; slot < start + added; slot++) {
        if (!is_tried && out->repeats.weight > UNWATCHED_WEIGHT) {
            is_tried = true;
            if (try_items(out->core, list, slot, start + added, depth) < 0) {
                return -1;
            }
        }
        if (slot >= PyList_GET_SIZE(list)) {
            return changed_while_saving(out);
        }
        PyObject *item = Py_NewRef(PyList_GET_ITEM(list, slot));
        int status = adopt(out, &shadow->values[slot], &shadow->children[slot], item, depth);
        if (status == 0) {
            shadow_include(shadow, slot);
            put_item(list, slot, item, shadow->values[slot]);
        }
        Py_DECREF(item);
        if (status < 0) {
            error_within_item(out->core, list, slot);
            return -1;
        }
    }
    return 0;
}

static int item_matches(Core *core, Shadow *shadow, Py_ssize_t slot, PyObject *list,
                        Py_ssize_t index) {
    if (slot >= shadow->count || index >= PyList_GET_SIZE(list)) {
        return 0;
    }
    return slot_matches(core, shadow->values[slot], shadow->children[slot],
                        PyList_GET_ITEM(list, index));
}

/* One equal item may be chance, so the next must be equal too, if there is one. */
static int run_matches(Core *core, Shadow *shadow, Py_ssize_t slot, PyObject *list,
                       Py_ssize_t index) {
    int matches = item_matches(core, shadow, slot, list, index);
    if (matches <= 0 || slot + 1 == shadow->count || index + 1 >= PyList_GET_SIZE(list)) {
        return matches;
    }
    return item_matches(core, shadow, slot + 1, list, index + 1);
}

typedef struct {
    Py_ssize_t steps_left;
    Py_ssize_t removed;
    Py_ssize_t added;
} Search;

/* The item at `start` differs from its slot. Was it changed, or were items removed or inserted? */
static int find_shift(Core *core, Shadow *shadow, PyObject *list, Py_ssize_t start,
                      Search *search) {
    search->removed = search->added = 0;
    int found = run_matches(core, shadow, start + 1, list, start + 1);
    Py_ssize_t end = Py_MAX(shadow->count, PyList_GET_SIZE(list));
    for (Py_ssize_t at = start + 1; found == 0 && at < end && search->steps_left > 0; at++) {
        search->steps_left--;
        if ((found = run_matches(core, shadow, at, list, start)) > 0) {
            search->removed = at - start;
        } else if (found == 0 && (found = run_matches(core, shadow, start, list, at)) > 0) {
            search->added = at - start;
        }
    }
    return found < 0 ? -1 : 0;
}

static int update_item(Differ *differ, Shadow *shadow, PyObject *list, Py_ssize_t slot,
                       const Path *path, bool matches) {
    if (slot >= PyList_GET_SIZE(list)) {
        return changed_while_saving(&differ->out);
    }
    Core *core = differ->out.core;
    PyObject *item = Py_NewRef(PyList_GET_ITEM(list, slot));
    /* An equal item gives way to the one we have, which saves copying it. */
    int status = matches ? slot_intact(core, shadow->values[slot], shadow->children[slot]) : 0;
    if (status == 0) {
        status = update_slot(differ, shadow, item, &(Path){path, NULL, slot, path->depth + 1});
    }
    if (status >= 0) {
        put_item(list, slot, item, shadow->values[slot]);
    }
    Py_DECREF(item);
    if (status < 0) {
        error_within_item(core, list, slot);
        return -1;
    }
    return 0;
}

static Patch patch_items(Differ *differ, Shadow *shadow, PyObject *list, const Path *path) {
    Core *core = differ->out.core;
    size_t start = differ->out.size;
    Search search = {.steps_left = SEARCH_STEPS_PER_ITEM * (shadow->count + PyList_GET_SIZE(list))};
    int splices_left = MAX_SPLICES;
    /* The slots before this one are up to date. An object's Tag is known to be. */
    Py_ssize_t slot = shadow->kind == SHADOW_OBJECT;
    while ((slot = skip_intact_items(core, shadow, list, slot)) >= 0 && slot < shadow->count &&
           slot < PyList_GET_SIZE(list)) {
        if (outgrown(differ, shadow, start)) {
            return PATCH_GAVE_UP;
        }
        bool replaced = PyList_GET_ITEM(list, slot) != shadow->values[slot];
        int matches = replaced ? item_matches(core, shadow, slot, list, slot) : 0;
        bool may_have_shifted = replaced && matches == 0 && splices_left > 0;
        if (matches < 0 ||
            (may_have_shifted && find_shift(core, shadow, list, slot, &search) < 0)) {
            return PATCH_FAILED;
        }
        if (may_have_shifted && search.removed + search.added > 0) {
            if (splice(differ, shadow, list, path, slot, search.removed, search.added) < 0) {
                return PATCH_FAILED;
            }
            splices_left--;
            slot += search.added;
        } else if (update_item(differ, shadow, list, slot++, path, matches) < 0) {
            return PATCH_FAILED;
        }
    }
    if (slot < 0) {
        return PATCH_FAILED;
    }
    Py_ssize_t removed = shadow->count - slot, added = Py_MAX(PyList_GET_SIZE(list) - slot, 0);
    if (removed + added > 0 && splice(differ, shadow, list, path, slot, removed, added) < 0) {
        return PATCH_FAILED;
    }
    return PATCH_DONE;
}

/* ---- Dicts ---- */

/* Puts the slot's object where `value` was, unless the dict has changed meanwhile. */
static int put_entry(Shadow *shadow, PyObject *dict, Py_ssize_t slot, PyObject *value) {
    PyObject *key = shadow->keys[slot];
    bool untouched = shadow_version_holds(shadow);
    if (!untouched && PyDict_GetItemWithError(dict, key) != value) {
        return PyErr_Occurred() ? -1 : 0;
    }
    int status = PyDict_SetItem(dict, key, shadow->values[slot]);
    /* Our own write is no reason to walk the dict next time. Anyone else's is. */
    if (untouched) {
        shadow->saved_version = *shadow->version;
    }
    return status;
}

/* Patching a list or a dict finds out for itself that nothing changed, so asking first would walk
 * everything above a change once for each level. */
static bool worth_checking_first(const Differ *differ, const Shadow *shadow) {
    return shadow->kind == SHADOW_OBJECT ||
           (shadow->mutable_count == 0 && shadow != differ->written.shadow);
}

/* `slot` may be one past the last, for a new key. */
static int update_entry(Differ *differ, Shadow *shadow, PyObject *dict, Py_ssize_t slot,
                        PyObject *key, PyObject *value, const Path *path) {
    Core *core = differ->out.core;
    if (slot < shadow->count && value == shadow->values[slot] && shadow->children[slot] == NULL) {
        return 0;
    }
    if (slot == shadow->count) {
        if (shadow_splice(shadow, slot, 0, 1) < 0) {
            return -1;
        }
        shadow->keys[slot] = Py_NewRef(key);
    }
    key = shadow->keys[slot];
    Py_INCREF(value);
    int status =
        value == shadow->values[slot] && worth_checking_first(differ, shadow->children[slot])
            ? slot_intact(core, value, shadow->children[slot])
            : 0;
    if (status == 0) {
        status = update_slot(differ, shadow, value, &(Path){path, key, slot, path->depth + 1});
    }
    if (status >= 0 && shadow->values[slot] != value) {
        status = put_entry(shadow, dict, slot, value);
    }
    Py_DECREF(value);
    if (status < 0) {
        error_within_key(core, key);
        return -1;
    }
    return 0;
}

/* Drops the entries from `*next` up to that of `key`, or to the end. */
static Patch drop_entries(Differ *differ, Shadow *shadow, Py_ssize_t *next, PyObject *key,
                          const Path *path, size_t start) {
    for (; *next < shadow->count && (key == NULL || !leaf_equal(shadow->keys[*next], key));
         ++*next) {
        Path entry = {path, shadow->keys[*next], *next, path->depth + 1};
        if (begin_operation(differ, OP_DROP, &entry, 0) < 0) {
            return PATCH_FAILED;
        }
        shadow_clear(shadow, *next);
        if (outgrown(differ, shadow, start)) {
            return PATCH_GAVE_UP;
        }
    }
    return PATCH_DONE;
}

static void move_entry(Shadow *shadow, Py_ssize_t from, Py_ssize_t to) {
    shadow->keys[to] = shadow->keys[from];
    shadow->values[to] = shadow->values[from];
    shadow->children[to] = shadow->children[from];
    shadow->keys[from] = shadow->values[from] = NULL;
    shadow->children[from] = NULL;
}

/* Setting a new key appends it, so keys that moved are dropped and set again. Slots before `kept`
 * are up to date, those from `next` on are not yet looked at, and those between are empty. */
static Patch patch_all_entries(Differ *differ, Shadow *shadow, PyObject *dict, const Path *path) {
    size_t start = differ->out.size;
    Py_ssize_t kept = 0, next = 0, position = 0;
    PyObject *key, *value;
    Patch patched = PATCH_DONE;
    while (patched == PATCH_DONE && PyDict_Next(dict, &position, &key, &value)) {
        if (next == kept && next < shadow->count && shadow->keys[next] == key &&
            shadow->values[next] == value && shadow->children[next] == NULL) {
            kept = ++next;
            continue;
        }
        if (!is_plain_key(key) || outgrown(differ, shadow, start)) {
            return PATCH_GAVE_UP;
        }
        Py_INCREF(key);
        Py_INCREF(value);
        patched = drop_entries(differ, shadow, &next, key, path, start);
        if (patched == PATCH_DONE) {
            if (next == shadow->count) {
                shadow->count = next = kept;
            } else if (next != kept) {
                move_entry(shadow, next, kept);
            }
            next++;
            if (update_entry(differ, shadow, dict, kept++, key, value, path) < 0) {
                patched = PATCH_FAILED;
            }
        }
        Py_DECREF(key);
        Py_DECREF(value);
    }
    if (patched == PATCH_DONE &&
        (patched = drop_entries(differ, shadow, &next, NULL, path, start)) == PATCH_DONE) {
        shadow->count = kept;
        /* A dict that changed under the walk may have given a key twice. */
        return same_entries(shadow, dict) ? PATCH_DONE : PATCH_GAVE_UP;
    }
    return patched;
}

/* For a dict in which no entry was touched, except those of `keys`, which may be NULL. */
static Patch patch_some_entries(Differ *differ, Shadow *shadow, PyObject *dict, PyObject *keys,
                                const Path *path) {
    size_t start = differ->out.size;
    for (Py_ssize_t i = 0; keys != NULL && i < PyList_GET_SIZE(keys); i++) {
        PyObject *key = PyList_GET_ITEM(keys, i);
        if (!is_plain_key(key)) {
            return PATCH_GAVE_UP;
        }
        Py_ssize_t slot = shadow_find(shadow, key);
        PyObject *value = slot < 0 ? NULL : PyDict_GetItemWithError(dict, key);
        if (value == NULL) {
            return PyErr_Occurred() ? PATCH_FAILED : PATCH_GAVE_UP;
        }
        if (update_entry(differ, shadow, dict, slot, key, value, path) < 0) {
            return PATCH_FAILED;
        }
    }
    for (Py_ssize_t slot = 0; shadow->mutable_count > 0 && slot < shadow->count; slot++) {
        if (shadow->children[slot] != NULL) {
            if (update_entry(differ, shadow, dict, slot, shadow->keys[slot], shadow->values[slot],
                             path) < 0) {
                return PATCH_FAILED;
            }
            if (outgrown(differ, shadow, start)) {
                return PATCH_GAVE_UP;
            }
        }
    }
    return PATCH_DONE;
}

static Patch patch_dict(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value,
                        const Path *path) {
    if (value != *live) {
        PyObject *copy = copy_container(value);
        if (copy == NULL) {
            return PATCH_FAILED;
        }
        shadow->version = NULL;
        Py_SETREF(*live, copy);
    } else if (shadow_version_holds(shadow)) {
        return patch_some_entries(differ, shadow, value, NULL, path);
    } else if (shadow == differ->written.shadow && *shadow->version == differ->written.version) {
        shadow->saved_version = *shadow->version;
        return patch_some_entries(differ, shadow, value, differ->written.keys, path);
    }
    if (shadow_attach(differ->out.core, shadow, *live) < 0) {
        return PATCH_FAILED;
    }
    return patch_all_entries(differ, shadow, *live, path);
}

/* ---- Any container ---- */

static Patch patch_object(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value,
                          const Path *path) {
    Core *core = differ->out.core;
    Patch patched = tag_code(shadow->values[0]) == CODE_SET
                        ? patch_set(differ, live, shadow, value, path)
                        : PATCH_GAVE_UP;
    if (patched != PATCH_GAVE_UP) {
        return patched;
    }
    PyObject *parts;
    int alike = flatten_like(core, *live, shadow, value, &parts);
    if (alike <= 0) {
        return alike < 0 ? PATCH_FAILED : PATCH_GAVE_UP;
    }
    patched = patch_items(differ, shadow, parts, path);
    if (patched == PATCH_DONE && settle_object(core, live, shadow, value) < 0) {
        patched = PATCH_FAILED;
    }
    Py_DECREF(parts);
    return patched;
}

/* A container that is not ours is copied, one level at a time, before anything is put into it. */
static Patch patch(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value,
                   const Path *path) {
    if (shadow->kind == SHADOW_OBJECT) {
        return patch_object(differ, live, shadow, value, path);
    }
    if (shadow->kind == SHADOW_DICT) {
        return PyDict_CheckExact(value) ? patch_dict(differ, live, shadow, value, path)
                                        : PATCH_GAVE_UP;
    }
    if (!PyList_CheckExact(value)) {
        return PATCH_GAVE_UP;
    }
    if (value != *live) {
        PyObject *copy = copy_container(value);
        if (copy == NULL) {
            return PATCH_FAILED;
        }
        Py_SETREF(*live, copy);
    }
    return patch_items(differ, shadow, *live, path);
}

Patch diff_root(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value) {
    return patch(differ, live, shadow, value, &(Path){0});
}
