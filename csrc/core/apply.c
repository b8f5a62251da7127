#include "apply.h"

#include "copy.h"
#include "text.h"

/* The containers around a subgraph's state: the snapshot, "tasks", the task and its "graph". */
enum { SHARED_STATE_DEPTH = 4, SHARE_SIZE = 4 };

/* A value, and where it is held. All three are borrowed. The snapshot itself has no holder. */
typedef struct {
    PyObject *holder;
    PyObject *step;
    PyObject *value;
} Place;

static int misfit(const Applier *applier) {
    if (!PyErr_Occurred()) {
        PyErr_SetString(applier->core->corrupt_error,
                        "a record holds a change that does not fit its parent");
    }
    return -1;
}

/* Borrowed; NULL if there is no such child. */
static PyObject *child_at(PyObject *container, PyObject *step) {
    if (PyDict_CheckExact(container)) {
        return is_plain_key(step) ? PyDict_GetItemWithError(container, step) : NULL;
    }
    Py_ssize_t index =
        PyList_CheckExact(container) ? number_up_to(step, PyList_GET_SIZE(container) - 1) : -1;
    return index < 0 ? NULL : PyList_GET_ITEM(container, index);
}

/* The value is NULL if the path leads nowhere. */
static Place follow(PyObject *start, PyObject *const *path, Py_ssize_t length) {
    Place place = {.value = start};
    for (Py_ssize_t i = 0; place.value != NULL && i < length; i++) {
        place = (Place){place.value, path[i], child_at(place.value, path[i])};
    }
    return place;
}

static int apply_set(const Applier *applier, PyObject *target, PyObject *step, PyObject *value) {
    if (PyDict_CheckExact(target) ? is_plain_key(step) : child_at(target, step) != NULL) {
        return PyObject_SetItem(target, step, value);
    }
    return misfit(applier);
}

static int apply_drop(const Applier *applier, PyObject *target, PyObject *key) {
    if (PyDict_CheckExact(target) && child_at(target, key) != NULL) {
        return PyDict_DelItem(target, key);
    }
    return misfit(applier);
}

/* The text leaves its holder meanwhile, so that it can be changed in place. */
static int splice_held_text(Place place, Py_ssize_t start, Py_ssize_t removed, PyObject *piece) {
    PyObject *text = Py_NewRef(place.value);
    int status = PyObject_SetItem(place.holder, place.step, Py_None);
    if (status == 0) {
        text = text_splice(text, start, removed, piece);
        status = text == NULL ? -1 : PyObject_SetItem(place.holder, place.step, text);
    }
    Py_XDECREF(text);
    return status;
}

static int apply_splice(Applier *applier, Place place, PyObject *const *operands) {
    PyObject *target = place.value, *added = operands[2];
    bool is_list = PyList_CheckExact(target);
    if (Py_TYPE(added) != Py_TYPE(target) ||
        !(is_list || (is_text(target) && place.holder != NULL))) {
        return misfit(applier);
    }
    Py_ssize_t length = is_list ? PyList_GET_SIZE(target) : text_length(target);
    Py_ssize_t start = number_up_to(operands[0], length);
    Py_ssize_t removed = number_up_to(operands[1], length - start);
    if (start < 0 || removed < 0) {
        return misfit(applier);
    }
    if (!is_list) {
        applier->copying_cost +=
            text_splice_cost(target, (Splice){start, removed, text_length(added)});
        return splice_held_text(place, start, removed, added);
    }
    if (start == length && PyList_GET_SIZE(added) == 1) {
        return PyList_Append(target, PyList_GET_ITEM(added, 0));
    }
    return PyList_SetSlice(target, start, start + removed, added);
}

/* An operation of code 0 to 2, whose path starts at `root`, inside `depth` containers. */
static inline Py_ALWAYS_INLINE int apply_edit(Applier *applier, PyObject *root, Py_ssize_t depth,
                                              PyObject *operation, Operation code) {
    if (code == OP_NONE || code > OP_SPLICE) {
        return misfit(applier);
    }
    Py_ssize_t size = PyList_GET_SIZE(operation);
    Py_ssize_t length = size - (code == OP_SET ? 3 : code == OP_DROP ? 2 : 4);
    PyObject **path = list_items(operation) + 1, **operands = path + length;
    applier->longest_path = Py_MAX(applier->longest_path, depth + size);
    Place place = follow(root, path, length);
    if (place.value == NULL) {
        return misfit(applier);
    }
    switch (code) {
    case OP_SET:
        return apply_set(applier, place.value, operands[0], operands[1]);
    case OP_DROP:
        return apply_drop(applier, place.value, operands[0]);
    default:
        return apply_splice(applier, place, operands);
    }
}

static int apply_within(Applier *applier, PyObject *operation) {
    Py_ssize_t length = PyList_GET_SIZE(operation) - 2;
    PyObject *root = follow(applier->raw, list_items(operation) + 1, length).value;
    PyObject *edits = PyList_GET_ITEM(operation, length + 1);
    if (root == NULL || !(PyDict_CheckExact(root) || PyList_CheckExact(root)) ||
        !PyList_CheckExact(edits)) {
        return misfit(applier);
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(edits); i++) {
        PyObject *edit = PyList_GET_ITEM(edits, i);
        if (apply_edit(applier, root, length, edit, code_of(edit)) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Only a graph's state or a task's argument can be shared, so no copy holds another copy. */
static bool is_shareable(const Core *core, PyObject *const *path, Py_ssize_t length) {
    if (length > 3 && leaf_equal(core->tasks_name, path[0]) &&
        leaf_equal(core->graph_name, path[2])) {
        path += 3;
        length -= 3;
    }
    return length == 1 ? leaf_equal(core->state_name, path[0])
                       : length == 3 && leaf_equal(core->frontier_name, path[0]) &&
                             leaf_equal(core->arg_name, path[2]);
}

/* The entries of `map` that `keys` names, each once. */
static PyObject *select_entries(const Applier *applier, PyObject *map, PyObject *keys) {
    PyObject *selected = PyDict_New();
    for (Py_ssize_t i = 0; selected != NULL && i < PyList_GET_SIZE(keys); i++) {
        PyObject *key = PyList_GET_ITEM(keys, i), *value = child_at(map, key);
        if (value == NULL || PyDict_SetItem(selected, key, value) < 0 ||
            PyDict_GET_SIZE(selected) != i + 1) {
            misfit(applier);
            Py_CLEAR(selected);
        }
    }
    return selected;
}

static int apply_share(const Applier *applier, PyObject *operation) {
    Core *core = applier->core;
    PyObject *source = PyList_GET_ITEM(operation, 2), *keys = PyList_GET_ITEM(operation, 3);
    if (PyList_GET_SIZE(operation) != SHARE_SIZE || !PyList_CheckExact(source) ||
        !is_shareable(core, list_items(source), PyList_GET_SIZE(source)) ||
        !(keys == Py_None || PyList_CheckExact(keys))) {
        return misfit(applier);
    }
    PyObject *task_path[] = {core->tasks_name, PyList_GET_ITEM(operation, 1)};
    PyObject *task = follow(applier->raw, task_path, 2).value;
    PyObject *map = follow(applier->raw, list_items(source), PyList_GET_SIZE(source)).value;
    if (task == NULL || !PyDict_CheckExact(task) || map == NULL || !PyDict_CheckExact(map)) {
        return misfit(applier);
    }
    PyObject *selected = keys == Py_None ? Py_NewRef(map) : select_entries(applier, map, keys);
    PyObject *state = selected == NULL ? NULL : copy_raw(core, selected, SHARED_STATE_DEPTH);
    PyObject *graph = state == NULL ? NULL : Py_BuildValue("{OO}", core->state_name, state);
    int status = graph == NULL ? -1 : PyDict_SetItem(task, core->graph_name, graph);
    Py_XDECREF(selected);
    Py_XDECREF(state);
    Py_XDECREF(graph);
    return status;
}

static inline int apply_now(Applier *applier, PyObject *operation, Operation code) {
    switch (code) {
    case OP_SHARE:
        return apply_share(applier, operation);
    case OP_WITHIN:
        return apply_within(applier, operation);
    default:
        return apply_edit(applier, applier->raw, 0, operation, code);
    }
}

int catch_up(Applier *applier) {
    PyObject *operations = applier->put_off;
    if (operations == NULL) {
        return 0;
    }
    applier->put_off = NULL;
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(operations); i++) {
        PyObject *operation = PyList_GET_ITEM(operations, i);
        status = apply_now(applier, operation, code_of(operation));
    }
    Py_DECREF(operations);
    return status;
}

static int put_off(Applier *applier, PyObject *operation) {
    if (applier->put_off == NULL && (applier->put_off = PyList_New(0)) == NULL) {
        return -1;
    }
    return PyList_Append(applier->put_off, operation);
}

/* Asked of every operation, and nearly always settled by the first letter. */
static inline bool is_tasks(const Core *core, PyObject *step) {
    return PyUnicode_CheckExact(step) && PyUnicode_READ_CHAR(step, 0) == 't' &&
           leaf_equal(core->tasks_name, step);
}

int apply_lazily(Applier *applier, PyObject *operation) {
    const Core *core = applier->core;
    Operation code = code_of(operation);
    if (code == OP_NONE) {
        return misfit(applier);
    }
    PyObject *first = PyList_GET_ITEM(operation, 1);
    Py_ssize_t size = PyList_GET_SIZE(operation);
    if (code == OP_SHARE || is_tasks(core, first)) {
        if (!(code == OP_SET && size == 3) && !(code == OP_DROP && size == 2)) {
            return put_off(applier, operation);
        }
        Py_CLEAR(applier->put_off); /* The whole of "tasks" is replaced or dropped. */
    } else if (applier->put_off != NULL) {
        bool may_change_a_source = leaf_equal(core->state_name, first) ||
                                   leaf_equal(core->frontier_name, first) ||
                                   (code == OP_WITHIN && size == 2);
        if (may_change_a_source && catch_up(applier) < 0) {
            return -1;
        }
    }
    return apply_now(applier, operation, code);
}
