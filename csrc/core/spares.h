/* Short lists that have served, kept for the decoder to fill again. A delta is mostly lists that
 * live only until it is applied. */
#ifndef YAAB_SPARES_H
#define YAAB_SPARES_H

#include "objects.h"

enum { SPARE_LISTS = 16, SPARE_LIST_ROOM = 16 };

typedef struct {
    PyObject *lists[SPARE_LISTS]; /* owned, and empty */
    int count;
} Spares;

static inline Py_ssize_t list_room(PyObject *list) { return ((PyListObject *)list)->allocated; }

/* Steals an exact list, some of whose items may be NULL. */
static inline void spares_put(Spares *spares, PyObject *list) {
    if (spares->count == SPARE_LISTS || Py_REFCNT(list) > 1 || list_room(list) > SPARE_LIST_ROOM) {
        Py_DECREF(list);
        return;
    }
    Py_ssize_t size = PyList_GET_SIZE(list);
    Py_SET_SIZE(list, 0);
    for (Py_ssize_t i = 0; i < size; i++) {
        Py_XDECREF(list_items(list)[i]);
    }
    spares->lists[spares->count++] = list;
}

/* An empty list with room for `count` items. `spares` may be NULL. */
static inline PyObject *spares_take(Spares *spares, Py_ssize_t count) {
    if (spares != NULL && spares->count > 0 && count > 0) {
        PyObject *spare = spares->lists[--spares->count];
        if (list_room(spare) >= count && PyList_GET_SIZE(spare) == 0 && Py_REFCNT(spare) == 1) {
            return spare;
        }
        Py_DECREF(spare);
    }
    PyObject *list = PyList_New(count);
    if (list != NULL) {
        Py_SET_SIZE(list, 0);
    }
    return list;
}

static inline void spares_release(Spares *spares) {
    while (spares->count > 0) {
        Py_DECREF(spares->lists[--spares->count]);
    }
}

#endif
