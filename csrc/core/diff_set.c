/* Flattening a set sorts it. Here its table is compared with the one that was saved instead, and
 * each new member is put in its place. */
#include "diff_parts.h"

#include "collections.h"
#include "compare.h"
#include "settle.h"

enum {
    /* If more than one member in this many has come or gone, sorting is no slower. */
    MEMBERS_PER_CHANGE = 4,
    ENTRY_BLOCK = 32,
};

typedef struct {
    PyObject **members; /* borrowed */
    Py_ssize_t count;
} Members;

typedef struct {
    const setentry *entries;
    Py_ssize_t count;
} Table;

static Table read_table(PyObject *table) {
    return (Table){(const setentry *)PyBytes_AS_STRING(table),
                   PyBytes_GET_SIZE(table) / (Py_ssize_t)sizeof(setentry)};
}

/* The members in the entries of `table` that differ from those of `other`. */
static void list_displaced(Table table, Table other, Members *found) {
    bool aligned = table.count == other.count;
    for (Py_ssize_t start = 0; start < table.count; start += ENTRY_BLOCK) {
        Py_ssize_t end = Py_MIN(start + ENTRY_BLOCK, table.count);
        if (aligned && memcmp(table.entries + start, other.entries + start,
                              (size_t)(end - start) * sizeof(setentry)) == 0) {
            continue;
        }
        for (Py_ssize_t i = start; i < end; i++) {
            const setentry *entry = &table.entries[i];
            /* The hash -1 marks the place of a member that was removed. */
            if (entry->key != NULL && entry->hash != -1 &&
                !(aligned && entry->key == other.entries[i].key)) {
                found->members[found->count++] = entry->key;
            }
        }
    }
}

static int by_address(const void *left, const void *right) {
    uintptr_t one = *(const uintptr_t *)left, other = *(const uintptr_t *)right;
    return (one > other) - (one < other);
}

/* Drops the members that are in both, and so have only moved. */
static void drop_moved(Members *gone, Members *come) {
    qsort((void *)gone->members, (size_t)gone->count, sizeof(void *), by_address);
    qsort((void *)come->members, (size_t)come->count, sizeof(void *), by_address);
    Members old = *gone, new = *come;
    gone->count = come->count = 0;
    for (Py_ssize_t i = 0, j = 0; i < old.count || j < new.count;) {
        int order = i == old.count   ? 1
                    : j == new.count ? -1
                                     : by_address((void *)&old.members[i], (void *)&new.members[j]);
        if (order < 0) {
            gone->members[gone->count++] = old.members[i];
        } else if (order > 0) {
            come->members[come->count++] = new.members[j];
        }
        i += order <= 0;
        j += order >= 0;
    }
}

/* The member's slot; the shadow's count if it has none. */
static Py_ssize_t slot_of(const Shadow *shadow, const PyObject *member) {
    Py_ssize_t slot = 1;
    while (slot < shadow->count && shadow->values[slot] != member) {
        slot++;
    }
    return slot;
}

/* Fills two empty lists. `table` is that of a set which holds its members as yet. */
static Patch list_changes(const Shadow *shadow, PyObject *table, PyObject *lost, PyObject *gained) {
    Table before = read_table(shadow->witness), after = read_table(table);
    PyObject **room = PyMem_New(PyObject *, before.count + after.count);
    if (room == NULL) {
        PyErr_NoMemory();
        return PATCH_FAILED;
    }
    Members gone = {room, 0}, come = {room + before.count, 0};
    list_displaced(before, after, &gone);
    list_displaced(after, before, &come);
    drop_moved(&gone, &come);
    bool is_few = (gone.count + come.count) * MEMBERS_PER_CHANGE <= shadow->count;
    Patch listed = is_few ? PATCH_DONE : PATCH_GAVE_UP;
    for (Py_ssize_t i = 0; listed == PATCH_DONE && i < gone.count; i++) {
        /* Only the shadow keeps it alive. */
        if (slot_of(shadow, gone.members[i]) == shadow->count) {
            listed = PATCH_GAVE_UP;
        } else if (PyList_Append(lost, gone.members[i]) < 0) {
            listed = PATCH_FAILED;
        }
    }
    for (Py_ssize_t i = 0; listed == PATCH_DONE && i < come.count; i++) {
        listed = PyList_Append(gained, come.members[i]) < 0 ? PATCH_FAILED : PATCH_DONE;
    }
    PyMem_Free((void *)room);
    return listed;
}

/* A member that has given way to an equal one may be no change at all. */
static Patch check_lost(PyObject *set, PyObject *lost) {
    int contains = 0;
    for (Py_ssize_t i = 0; contains == 0 && i < PyList_GET_SIZE(lost); i++) {
        contains = PySet_Contains(set, PyList_GET_ITEM(lost, i));
    }
    return contains < 0 ? PATCH_FAILED : contains ? PATCH_GAVE_UP : PATCH_DONE;
}

/* The slot that `member` gets in the fixed order. */
static Py_ssize_t place_of(const Core *core, const Shadow *shadow, PyObject *member) {
    PyObject *rank = PyObject_CallOneArg(core->rank, member);
    Py_ssize_t low = rank == NULL ? -1 : 1, high = shadow->count;
    while (low >= 0 && low < high) {
        Py_ssize_t middle = low + (high - low) / 2;
        PyObject *other = PyObject_CallOneArg(core->rank, shadow->values[middle]);
        int is_after = other == NULL ? -1 : PyObject_RichCompareBool(other, rank, Py_LT);
        Py_XDECREF(other);
        if (is_after == 0) {
            high = middle;
        } else {
            low = is_after < 0 ? -1 : middle + 1;
        }
    }
    Py_XDECREF(rank);
    return low;
}

static int splice_members(Differ *differ, Shadow *shadow, const Path *path, Py_ssize_t slot,
                          Py_ssize_t removed, Py_ssize_t added) {
    if (begin_splice(differ, path, slot, removed) < 0 ||
        pack_array(&differ->out, (size_t)added) < 0) {
        return -1;
    }
    return shadow_splice(shadow, slot, removed, added);
}

/* If the set has to hold a copy of `member`, both are added to `swaps`. */
static int gain(Differ *differ, Shadow *shadow, const Path *path, PyObject *member,
                PyObject *swaps) {
    Core *core = differ->out.core;
    Py_ssize_t slot = place_of(core, shadow, member);
    if (slot < 0 || splice_members(differ, shadow, path, slot, 0, 1) < 0 ||
        adopt(&differ->out, &shadow->values[slot], &shadow->children[slot], member,
              differ->depth + path->depth + 1) < 0) {
        return -1;
    }
    shadow_include(shadow, slot);
    int settled = settle_member(core, shadow, slot, member);
    if (settled != 0) {
        return Py_MIN(settled, 0);
    }
    return PyList_Append(swaps, member) < 0 ? -1 : PyList_Append(swaps, shadow->values[slot]);
}

/* A new set of the shadow's members. Where it can, it hashes only those in `swaps`. */
static PyObject *with_copies(Core *core, const Shadow *shadow, PyObject *set, PyObject *table,
                             PyObject *swaps) {
    PyObject *copy = PySet_New(set);
    int status = copy == NULL ? -1 : has_table(set, table);
    for (Py_ssize_t i = 0; status > 0 && i < PyList_GET_SIZE(swaps); i += 2) {
        status = PySet_Discard(copy, PyList_GET_ITEM(swaps, i));
        if (status > 0 && PySet_Add(copy, PyList_GET_ITEM(swaps, i + 1)) < 0) {
            status = -1;
        }
    }
    if (status <= 0) {
        Py_XSETREF(copy, status < 0 ? NULL : rebuild_from(core, shadow));
    }
    return copy;
}

static int write_changes(Differ *differ, Shadow *shadow, const Path *path, PyObject *lost,
                         PyObject *gained, PyObject *swaps) {
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(lost); i++) {
        Py_ssize_t slot = slot_of(shadow, PyList_GET_ITEM(lost, i));
        status = slot == shadow->count ? 0 : splice_members(differ, shadow, path, slot, 1, 0);
    }
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(gained); i++) {
        status = gain(differ, shadow, path, PyList_GET_ITEM(gained, i), swaps);
    }
    return status;
}

Patch patch_set(Differ *differ, PyObject **live, Shadow *shadow, PyObject *value,
                const Path *path) {
    Core *core = differ->out.core;
    int intact = PySet_CheckExact(value) && shadow->proof == PROOF_CONTENTS
                     ? members_intact(core, shadow)
                     : 0;
    if (intact <= 0) {
        return intact < 0 ? PATCH_FAILED : PATCH_GAVE_UP;
    }
    Patch patched = PATCH_FAILED;
    PyObject *lost = NULL, *gained = NULL, *swaps = NULL, *set = NULL, *table = NULL;
    if ((lost = PyList_New(0)) == NULL || (gained = PyList_New(0)) == NULL ||
        (swaps = PyList_New(0)) == NULL ||
        (set = value == *live ? Py_NewRef(value) : PySet_New(value)) == NULL ||
        (table = table_of(set)) == NULL ||
        (patched = list_changes(shadow, table, lost, gained)) != PATCH_DONE ||
        (patched = check_lost(set, lost)) != PATCH_DONE) {
        goto done;
    }
    patched = PATCH_FAILED;
    if (write_changes(differ, shadow, path, lost, gained, swaps) < 0) {
        goto done;
    }
    if (PyList_GET_SIZE(swaps) > 0) {
        Py_SETREF(set, with_copies(core, shadow, set, table, swaps));
        Py_SETREF(table, set == NULL ? NULL : table_of(set));
    }
    if (table != NULL) {
        Py_SETREF(shadow->witness, Py_NewRef(table));
        Py_SETREF(*live, Py_NewRef(set));
        patched = PATCH_DONE;
    }
done:
    Py_XDECREF(lost);
    Py_XDECREF(gained);
    Py_XDECREF(swaps);
    Py_XDECREF(set);
    Py_XDECREF(table);
    return patched;
}
