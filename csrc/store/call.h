/* The Python side of what backend.h gives to backends. These need the GIL. */
#ifndef YAAB_CALL_H
#define YAAB_CALL_H

#include "backend.h"

PyObject *segment_to_python(const Segment *segment);

/* A list. With `as_text`, bytes are decoded as text is. */
PyObject *results_to_python(const Pile *results, bool as_text);

/* Fills a zeroed `value` with pointers into `object`, whose tuples nest `depth` deep at most. Free
 * the value afterwards, also if this failed. */
int value_borrow(PyObject *object, Value *value, int depth);
void value_free(Value *value);

static inline void pile_free(Pile *pile) { PyMem_RawFree(pile->data); }

#endif
