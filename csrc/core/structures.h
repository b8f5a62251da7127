/* Dataclasses and pydantic models in the ordinary case: the class has a Shape, and the instance has
 * just that Shape's fields, in its __dict__ or in its slots. yaab/_values/structures.py says what
 * the parts are, and takes every other case.
 *
 * The functions that return an int return 1, or 0 to leave the case to Python, or -1. */
#ifndef YAAB_STRUCTURES_H
#define YAAB_STRUCTURES_H

#include "shadow.h"

/* Positions in the parts. A dataclass has only the first two. */
enum { PART_TAG, PART_FIELDS, PART_GIVEN, PART_EXTRA, PART_PRIVATE, MODEL_PARTS };
enum { DATACLASS_PARTS = PART_GIVEN };

/* Finds where a model keeps what is not in its __dict__. */
int structures_start(Core *core);

int structure_flatten(Core *core, PyObject *value, PyObject **parts);

/* The dict of fields in `parts` becomes the instance's __dict__. */
int structure_rebuild(Core *core, PyObject *parts, PyObject **value);

/* Gives the shadow of `live` its proof, if it can have one. Returns 0 or -1. */
int structure_choose_proof(Core *core, Shadow *shadow, PyObject *live);

/* For PROOF_SLOTS: whether `live` still has the fields that are in its shadow. */
bool structure_holds_slots(const Shadow *shadow, PyObject *live);

/* Whether `value` still has these very parts. `names` are the `count` keys of its fields, which
 * the caller has found to be unchanged. Allocates nothing. */
int structure_holds(const Core *core, PyObject *value, PyObject *const *parts,
                    PyObject *const *names, Py_ssize_t count);

/* Whether nobody has a weak reference to an ordinary `value`, or a model's set of given fields. */
bool structure_is_unshared(const Core *core, PyObject *value, PyObject *tag);

/* An instance of `cls` whose __dict__ is `fields`. `given` is the set of its given fields. */
PyObject *model_holding(const Core *core, PyObject *cls, PyObject *fields, PyObject *given);

#endif
