/* Text here is an exact str or bytes. Positions count code points in the one, bytes in the other.
 */
#ifndef YAAB_TEXT_H
#define YAAB_TEXT_H

#include "core.h"

static inline bool is_text(PyObject *value) {
    return PyUnicode_CheckExact(value) || PyBytes_CheckExact(value);
}

static inline Py_ssize_t text_length(PyObject *text) {
    return PyUnicode_CheckExact(text) ? PyUnicode_GET_LENGTH(text) : PyBytes_GET_SIZE(text);
}

PyObject *text_slice(PyObject *text, Py_ssize_t start, Py_ssize_t end);

typedef struct {
    Py_ssize_t start;
    Py_ssize_t removed;
    Py_ssize_t added;
} Splice;

/* How many items splices must spare to be worthwhile, in a text of this length. */
Py_ssize_t text_least_shared(Py_ssize_t length);

/* For two bytes of one length. Moves `run`, which starts empty, to the next place where they
 * differ, if there is one. */
bool text_next_run(PyObject *old, PyObject *bytes, Splice *run);

/* The splice that turns `old` into `text`, which is of its type, if they share enough at their
 * start and end to make it worthwhile. Reads no further than they are alike. */
bool text_find_splice(PyObject *old, PyObject *text, Splice *splice);

/* What a splice adds to the cost of a chain, for making its reader copy the whole text. */
size_t text_splice_cost(PyObject *old, Splice splice);

/* Steals `text`, and returns it with `piece`, which is of its type, in place of `removed` items. If
 * nobody else holds it, appending or overwriting takes only as long as the piece is. */
PyObject *text_splice(PyObject *text, Py_ssize_t start, Py_ssize_t removed, PyObject *piece);

#endif
