/* The Python side of what backend.h gives to backends. These need the GIL. */
#ifndef YAAB_CALL_H
#define YAAB_CALL_H

#include "backend.h"

PyObject *segment_to_python(const Segment *segment);
PyObject *listing_to_python(const Listing *listing);

static inline void pile_free(Pile *pile) { PyMem_RawFree(pile->data); }

#endif
