/* What was last saved, laid beside the live value that it was saved from.
 *
 * A slot is a live object and its Shadow, or no Shadow if the object is a leaf. A Shadow has a
 * slot for each child, and owns everything in it. Leaves cannot change, so the shadows alone say
 * what was saved, whatever has happened to the live containers since.
 *
 * Every live container in a slot was made by this module and is in no other slot. So a change to
 * one never shows in another, nor in anything of the user's. */
#ifndef YAAB_SHADOW_H
#define YAAB_SHADOW_H

#include "buffer.h"
#include "objects.h"

typedef enum { SHADOW_LIST, SHADOW_DICT, SHADOW_OBJECT } ShadowKind;

/* How an object is known, without flattening it, to hold the same parts as when it was saved. */
typedef enum {
    PROOF_NONE,
    PROOF_IMMUTABLE,
    PROOF_VERSION,
    PROOF_CONTENTS,  /* see collections.c */
    PROOF_STRUCTURE, /* the witness is its class */
    PROOF_SLOTS,     /* the witness is its Shape */
} Proof;

typedef struct Shadow {
    const uint64_t *version; /* of the live dict, or NULL */
    uint64_t saved_version;
    Py_ssize_t mutable_count; /* children that can change in place */
    Py_ssize_t count;
    PyObject **values; /* of an object: its Tag, then its parts */
    struct Shadow **children;
    ShadowKind kind;
    Proof proof;
    PyObject *witness;
    PyObject **keys; /* of a dict */
    Py_ssize_t capacity;
    size_t size;     /* about what it takes in a full frame, and never less */
    PyObject *index; /* of a large dict: from key to slot, built on demand */
} Shadow;

static inline bool shadow_can_change(const Shadow *shadow) {
    return shadow != NULL && (shadow->proof != PROOF_IMMUTABLE || shadow->mutable_count > 0);
}

static inline bool shadow_version_holds(const Shadow *shadow) {
    return shadow->version != NULL && *shadow->version == shadow->saved_version;
}

/* Turns `raw` into its live value, reusing its containers, and makes that value's shadow. */
PyObject *shadow_build(Core *core, PyObject *raw, int depth, Shadow **shadow);

/* Takes `live` as the object that `shadow` describes, as it is now. */
int shadow_attach(Core *core, Shadow *shadow, PyObject *live);

void shadow_free(Shadow *shadow);
int shadow_traverse(const Shadow *shadow, visitproc visit, void *arg);

/* A filled slot is part of its shadow's totals. Exclude it while it changes. */
void shadow_include(Shadow *shadow, Py_ssize_t slot);
void shadow_exclude(Shadow *shadow, Py_ssize_t slot);

/* Empties a filled slot. */
void shadow_clear(Shadow *shadow, Py_ssize_t slot);

/* Replaces `removed` filled slots by `added` empty ones. */
int shadow_splice(Shadow *shadow, Py_ssize_t start, Py_ssize_t removed, Py_ssize_t added);

/* The slot of `key` in a dict's shadow; its count if there is none. */
Py_ssize_t shadow_find(Shadow *shadow, PyObject *key);

/* What the slot held when it was saved: encoded, or as a new value. */
int shadow_encode(Buffer *out, PyObject *live, const Shadow *shadow);
PyObject *shadow_value(Core *core, PyObject *live, const Shadow *shadow);

/* The same as a new raw value. Runs no Python, as long as the collector is off. */
PyObject *shadow_raw(PyObject *live, const Shadow *shadow);

#endif
