#include "copy.h"

#include "../layout.h"
#include "objects.h"
#include "text.h"

/* A few containers that hold each other many times over would copy to gigabytes. This also bounds
 * the work that is lost when a value turns out not to be plain. */
enum { MAX_PLAIN_ITEMS = 1 << 17 };
/* More text is left to the codec, so that no plain copy comes near the size of a record. */
enum { MAX_PLAIN_CHARACTERS = FRAME_MAX_SIZE / 8 };

typedef struct {
    Core *core;
    bool in_place;
    bool stays_raw;
    Py_ssize_t items_left;
    Py_ssize_t characters_left;
} Copier;

typedef PyObject *(*Convert)(Copier *copier, PyObject *value, int depth);

/* These two steal a container that nobody else can see, and convert what it holds. */
static inline PyObject *convert_items(Copier *copier, Convert convert, PyObject *list,
                                      Py_ssize_t first, int depth) {
    for (Py_ssize_t i = first; list != NULL && i < PyList_GET_SIZE(list); i++) {
        PyObject *item = convert(copier, PyList_GET_ITEM(list, i), depth + 1);
        if (item == NULL) {
            Py_CLEAR(list);
        } else {
            Py_SETREF(list_items(list)[i], item);
        }
    }
    return list;
}

static inline PyObject *convert_entries(Copier *copier, Convert convert, PyObject *dict,
                                        int depth) {
    Py_ssize_t position = 0;
    PyObject *key, *value;
    while (dict != NULL && PyDict_Next(dict, &position, &key, &value)) {
        PyObject *converted = convert(copier, value, depth + 1);
        if (converted == NULL || (converted != value && PyDict_SetItem(dict, key, converted) < 0)) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(converted);
    }
    return dict;
}

static PyObject *to_live(Copier *copier, PyObject *raw, int depth) {
    if (is_leaf(raw)) {
        return Py_NewRef(raw);
    }
    if (check_raw_container(copier->core, raw, depth) < 0) {
        return NULL;
    }
    PyObject *live = copier->in_place ? Py_NewRef(raw) : copy_container(raw);
    if (live == NULL || PyDict_CheckExact(live)) {
        return convert_entries(copier, to_live, live, depth);
    }
    bool tagged = is_tagged_list(copier->core, live);
    live = convert_items(copier, to_live, live, tagged, depth);
    if (live != NULL && tagged && !copier->stays_raw) {
        Py_SETREF(live, rebuild_object(copier->core, live));
    }
    return live;
}

PyObject *materialize(Core *core, PyObject *raw, int depth) {
    return to_live(&(Copier){.core = core}, raw, depth);
}

PyObject *materialize_in_place(Core *core, PyObject *raw, int depth) {
    return to_live(&(Copier){.core = core, .in_place = true}, raw, depth);
}

PyObject *copy_raw(Core *core, PyObject *raw, int depth) {
    return to_live(&(Copier){.core = core, .stays_raw = true}, raw, depth);
}

static Py_ssize_t length_of(PyObject *leaf) { return is_text(leaf) ? text_length(leaf) : 0; }

static PyObject *to_plain(Copier *copier, PyObject *value, int depth) {
    if (is_leaf(value)) {
        return (copier->characters_left -= length_of(value)) < 0 ? NULL : Py_NewRef(value);
    }
    bool keyed = PyDict_CheckExact(value);
    if ((!keyed && !PyList_CheckExact(value)) || depth >= MAX_DEPTH ||
        (copier->items_left -= keyed ? PyDict_GET_SIZE(value) : PyList_GET_SIZE(value)) < 0) {
        return NULL;
    }
    PyObject *copy = copy_container(value);
    if (keyed && copy != NULL && !has_plain_keys(copy)) {
        Py_CLEAR(copy);
    }
    return keyed ? convert_entries(copier, to_plain, copy, depth)
                 : convert_items(copier, to_plain, copy, 0, depth);
}

PyObject *copy_if_plain(PyObject *value, int depth) {
    Copier copier = {.items_left = MAX_PLAIN_ITEMS, .characters_left = MAX_PLAIN_CHARACTERS};
    return to_plain(&copier, value, depth);
}
