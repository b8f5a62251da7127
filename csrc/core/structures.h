/* Dataclasses and pydantic models in the ordinary case: the class has a Shape, and the instance has
 * just that Shape's fields in its __dict__. yaab/_values/structures.py says what the parts are, and
 * takes every other case.
 *
 * The functions that return an int return 1, or 0 to leave the case to Python, or -1. */
#ifndef YAAB_STRUCTURES_H
#define YAAB_STRUCTURES_H

#include "core.h"

/* Positions in the parts. A dataclass has only the first two. */
enum { PART_TAG, PART_FIELDS, PART_GIVEN, PART_EXTRA, PART_PRIVATE, MODEL_PARTS };
enum { DATACLASS_PARTS = PART_GIVEN };

/* Finds where a model keeps what is not in its __dict__. */
int structures_start(Core *core);

int structure_flatten(Core *core, PyObject *value, PyObject **parts);

/* The dict of fields in `parts` becomes the instance's __dict__. */
int structure_rebuild(Core *core, PyObject *parts, PyObject **value);

/* Whether `value`, which was rebuilt from `count` parts, is fit for structure_holds. */
int structure_is_ordinary(Core *core, PyObject *value, PyObject *const *parts, Py_ssize_t count);

/* Whether `value` still has these very parts. `names` are the `count` keys of its fields, which
 * the caller has found to be unchanged. Allocates nothing. */
int structure_holds(const Core *core, PyObject *value, PyObject *const *parts,
                    PyObject *const *names, Py_ssize_t count);

/* An instance of `cls` whose __dict__ is `fields`. `given` is the set of its given fields. */
PyObject *model_holding(const Core *core, PyObject *cls, PyObject *fields, PyObject *given);

#endif
