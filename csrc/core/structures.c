#include "structures.h"

#include <structmember.h>

#include "objects.h"

/* The fields of yaab._values.catalog.Shape. */
enum { SHAPE_CLASS, SHAPE_TAG, SHAPE_FIELDS, SHAPE_SORTED_FIELDS, SHAPE_HAS_PRIVATE, SHAPE_SLOTS };

int structures_start(Core *core) {
    for (Py_ssize_t i = 0; i < MODEL_SLOTS; i++) {
        PyObject *slot = PyTuple_GetItem(core->model_slots, i);
        if (slot == NULL) {
            return -1;
        }
        /* With a pydantic that keeps them in another way, no model has a Shape. */
        if (Py_IS_TYPE(slot, &PyMemberDescr_Type)) {
            core->model_offsets[i] = ((PyMemberDescrObject *)slot)->d_member->offset;
        }
    }
    core->dict_attribute = PyUnicode_InternFromString("__dict__");
    return core->dict_attribute == NULL ? -1 : 0;
}

static PyObject **model_slot(const Core *core, PyObject *model, int part) {
    return (PyObject **)((char *)model + core->model_offsets[part - PART_GIVEN]);
}

/* `key` is a class or a Tag. NULL with no exception if the catalog in use has no Shape for it. */
static PyObject *find_shape(const Core *core, PyObject *key) {
    PyObject *catalog = NULL, *shapes = NULL, *shape = NULL;
    if (PyContextVar_Get(core->catalog, NULL, &catalog) == 0 && catalog != NULL &&
        (shapes = PyObject_GetAttr(catalog, core->shapes_name)) != NULL) {
        shape = Py_XNewRef(PyDict_GetItemWithError(shapes, key));
    }
    Py_XDECREF(shapes);
    Py_XDECREF(catalog);
    return shape;
}

static bool is_model(PyObject *tag) { return tag_code(tag) == CODE_MODEL; }

static Py_ssize_t part_count(PyObject *tag) {
    return is_model(tag) ? MODEL_PARTS : DATACLASS_PARTS;
}

static bool has_slots(PyObject *shape) {
    return PyTuple_GET_SIZE(PyTuple_GET_ITEM(shape, SHAPE_SLOTS)) > 0;
}

static bool has_fields(PyObject *shape, PyObject *dict) {
    PyObject *names = PyTuple_GET_ITEM(shape, SHAPE_FIELDS), *key;
    if (!PyDict_CheckExact(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(names)) {
        return false;
    }
    for (Py_ssize_t i = 0, position = 0; PyDict_Next(dict, &position, &key, NULL); i++) {
        if (!leaf_equal(PyTuple_GET_ITEM(names, i), key)) {
            return false;
        }
    }
    return true;
}

/* Makes the part that lists the members of `given`: None if it has every field. */
static int list_given(PyObject *shape, PyObject *given, PyObject **part) {
    PyObject *names = PyTuple_GET_ITEM(shape, SHAPE_SORTED_FIELDS);
    Py_ssize_t count = PySet_GET_SIZE(given), found = 0;
    bool all = count == PyTuple_GET_SIZE(names);
    if ((*part = all ? Py_NewRef(Py_None) : PyTuple_New(count)) == NULL) {
        return -1;
    }
    for (Py_ssize_t i = 0; found < count && i < PyTuple_GET_SIZE(names); i++) {
        int contains = PySet_Contains(given, PyTuple_GET_ITEM(names, i));
        if (contains < 0) {
            return -1;
        }
        if (contains && !all) {
            PyTuple_SET_ITEM(*part, found, Py_NewRef(PyTuple_GET_ITEM(names, i)));
        }
        found += contains;
    }
    return found == count;
}

/* Returns 0 if a slot is not set. */
static int take_slots(PyObject *shape, PyObject *value, PyObject *fields) {
    PyObject *names = PyTuple_GET_ITEM(shape, SHAPE_FIELDS);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        PyObject *field = PyObject_GenericGetAttr(value, name);
        if (field == NULL && PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_Clear();
            return 0;
        }
        int status = field == NULL ? -1 : PyDict_SetItem(fields, name, field);
        Py_XDECREF(field);
        if (status < 0) {
            return -1;
        }
    }
    return 1;
}

static int put_slots(PyObject *value, PyObject *fields) {
    PyObject *name, *field;
    int status = 0;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(fields, &position, &name, &field);) {
        status = PyObject_GenericSetAttr(value, name, field);
    }
    return status;
}

/* Fills in `parts`, and leaves them to the caller to release whatever the outcome. */
static int take_parts(const Core *core, PyObject *shape, PyObject *value, PyObject **parts) {
    parts[PART_TAG] = Py_NewRef(PyTuple_GET_ITEM(shape, SHAPE_TAG));
    if (has_slots(shape)) {
        parts[PART_FIELDS] = PyDict_New();
        return parts[PART_FIELDS] == NULL ? -1 : take_slots(shape, value, parts[PART_FIELDS]);
    }
    if ((parts[PART_FIELDS] = PyObject_GenericGetDict(value, NULL)) == NULL) {
        return -1;
    }
    bool ordinary = has_fields(shape, parts[PART_FIELDS]);
    if (!ordinary || !is_model(parts[PART_TAG])) {
        return ordinary;
    }
    parts[PART_EXTRA] = Py_XNewRef(*model_slot(core, value, PART_EXTRA));
    parts[PART_PRIVATE] = Py_XNewRef(*model_slot(core, value, PART_PRIVATE));
    PyObject *given = Py_XNewRef(*model_slot(core, value, PART_GIVEN));
    ordinary = parts[PART_EXTRA] != NULL && parts[PART_PRIVATE] != NULL && given != NULL &&
               PySet_CheckExact(given);
    int status = ordinary ? list_given(shape, given, &parts[PART_GIVEN]) : 0;
    Py_XDECREF(given);
    return status;
}

int structure_flatten(Core *core, PyObject *value, PyObject **parts) {
    PyObject *shape = find_shape(core, (PyObject *)Py_TYPE(value));
    if (shape == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    *parts = PyList_New(part_count(PyTuple_GET_ITEM(shape, SHAPE_TAG)));
    int status = *parts == NULL ? -1 : take_parts(core, shape, value, list_items(*parts));
    if (status <= 0) {
        Py_CLEAR(*parts);
    }
    Py_DECREF(shape);
    return status;
}

static bool is_names_or_none(PyObject *part) {
    bool names = PyTuple_CheckExact(part);
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(part); i++) {
        names = PyUnicode_CheckExact(PyTuple_GET_ITEM(part, i));
    }
    return names || part == Py_None;
}

static bool parts_are_sound(PyObject *shape, PyObject *const *parts, Py_ssize_t count) {
    if (count != part_count(parts[PART_TAG]) || !PyDict_CheckExact(parts[PART_FIELDS])) {
        return false;
    }
    return !is_model(parts[PART_TAG]) ||
           (is_names_or_none(parts[PART_GIVEN]) &&
            (parts[PART_EXTRA] == Py_None || PyDict_CheckExact(parts[PART_EXTRA])) &&
            (parts[PART_PRIVATE] == Py_None ? PyTuple_GET_ITEM(shape, SHAPE_HAS_PRIVATE) == Py_False
                                            : PyDict_CheckExact(parts[PART_PRIVATE])));
}

static int put_parts(const Core *core, PyObject *shape, PyObject *value, PyObject *const *parts) {
    if (has_slots(shape)) {
        return put_slots(value, parts[PART_FIELDS]);
    }
    if (is_model(parts[PART_TAG])) {
        PyObject *given = PySet_New(parts[parts[PART_GIVEN] == Py_None ? PART_FIELDS : PART_GIVEN]);
        if (given == NULL) {
            return -1;
        }
        *model_slot(core, value, PART_GIVEN) = given;
        *model_slot(core, value, PART_EXTRA) = Py_NewRef(parts[PART_EXTRA]);
        *model_slot(core, value, PART_PRIVATE) = Py_NewRef(parts[PART_PRIVATE]);
    }
    /* On Python 3.13.0, PyObject_GenericSetDict leaves lookups on the empty inline values. */
    return PyObject_GenericSetAttr(value, core->dict_attribute, parts[PART_FIELDS]);
}

int structure_rebuild(Core *core, PyObject *parts, PyObject **value) {
    PyObject *shape = find_shape(core, PyList_GET_ITEM(parts, PART_TAG));
    if (shape == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    int status = parts_are_sound(shape, list_items(parts), PyList_GET_SIZE(parts)) &&
                 has_fields(shape, PyList_GET_ITEM(parts, PART_FIELDS));
    if (status > 0) {
        PyTypeObject *cls = (PyTypeObject *)PyTuple_GET_ITEM(shape, SHAPE_CLASS);
        *value = cls->tp_alloc(cls, 0);
        if (*value == NULL || put_parts(core, shape, *value, list_items(parts)) < 0) {
            Py_CLEAR(*value);
            status = -1;
        }
    }
    Py_DECREF(shape);
    return status;
}

/* An instance with more attributes than its fields can have a proof, if they are all saved. */
static int is_provable(const Core *core, PyObject *shape, const Shadow *shadow, PyObject *live) {
    PyObject *const *parts = shadow->values;
    if (!leaf_equal(PyTuple_GET_ITEM(shape, SHAPE_TAG), parts[PART_TAG]) ||
        !parts_are_sound(shape, parts, shadow->count)) {
        return 0;
    }
    const Shadow *fields = shadow->children[PART_FIELDS];
    if (fields->kind != SHADOW_DICT) {
        return 0;
    }
    if (has_slots(shape)) {
        return has_fields(shape, parts[PART_FIELDS]) &&
               fields->count == PyDict_GET_SIZE(parts[PART_FIELDS]);
    }
    return has_fields(shape, parts[PART_FIELDS])
               ? 1
               : structure_holds(core, live, parts, fields->keys, fields->count);
}

int structure_choose_proof(Core *core, Shadow *shadow, PyObject *live) {
    PyObject *shape = find_shape(core, (PyObject *)Py_TYPE(live));
    if (shape == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    int provable = is_provable(core, shape, shadow, live);
    if (provable > 0) {
        shadow->proof = has_slots(shape) ? PROOF_SLOTS : PROOF_STRUCTURE;
        Py_XSETREF(shadow->witness,
                   Py_NewRef(has_slots(shape) ? shape : (PyObject *)Py_TYPE(live)));
    }
    Py_DECREF(shape);
    return Py_MIN(provable, 0);
}

bool structure_holds_slots(const Shadow *shadow, PyObject *live) {
    PyObject *slots = PyTuple_GET_ITEM(shadow->witness, SHAPE_SLOTS);
    const Shadow *fields = shadow->children[PART_FIELDS];
    bool same = (PyObject *)Py_TYPE(live) == PyTuple_GET_ITEM(shadow->witness, SHAPE_CLASS);
    for (Py_ssize_t i = 0; same && i < fields->count; i++) {
        Py_ssize_t offset = ((PyMemberDescrObject *)PyTuple_GET_ITEM(slots, i))->d_member->offset;
        PyObject *value = *(PyObject **)((char *)live + offset);
        same = value == fields->values[i] || (value != NULL && fields->children[i] == NULL &&
                                              leaf_equal(fields->values[i], value));
    }
    return same;
}

/* Finds the very object, a str, near where its hash points: most often it is there. */
static inline bool is_in_sight(const PySetObject *set, PyObject *name) {
    size_t hash = (size_t)((PyASCIIObject *)name)->hash;
    for (size_t i = 0; i < PySet_MINSIZE; i++) {
        if (set->table[(hash + i) & (size_t)set->mask].key == name) {
            return true;
        }
    }
    return false;
}

static int set_is(PyObject *set, PyObject *const *members, Py_ssize_t count) {
    if (set == NULL || !PySet_CheckExact(set) || PySet_GET_SIZE(set) != count) {
        return 0;
    }
    int contains = 1;
    Py_INCREF(set);
    for (Py_ssize_t i = 0; contains > 0 && i < count; i++) {
        contains =
            is_in_sight((PySetObject *)set, members[i]) ? 1 : PySet_Contains(set, members[i]);
    }
    Py_DECREF(set);
    return contains;
}

int structure_holds(const Core *core, PyObject *value, PyObject *const *parts,
                    PyObject *const *names, Py_ssize_t count) {
    PyObject *fields = PyObject_GenericGetDict(value, NULL);
    if (fields == NULL) {
        return -1;
    }
    bool same = fields == parts[PART_FIELDS];
    Py_DECREF(fields);
    if (!same || !is_model(parts[PART_TAG])) {
        return same;
    }
    if (*model_slot(core, value, PART_EXTRA) != parts[PART_EXTRA] ||
        *model_slot(core, value, PART_PRIVATE) != parts[PART_PRIVATE]) {
        return 0;
    }
    /* A set has no version, and assigning a field its own value changes nothing else. */
    PyObject *given = *model_slot(core, value, PART_GIVEN), *listed = parts[PART_GIVEN];
    return listed == Py_None
               ? set_is(given, names, count)
               : set_is(given, PySequence_Fast_ITEMS(listed), PyTuple_GET_SIZE(listed));
}

bool structure_is_unshared(const Core *core, PyObject *value, PyObject *tag) {
    Py_ssize_t offset = Py_TYPE(value)->tp_weaklistoffset;
    if (offset != 0 && *(PyObject **)((char *)value + offset) != NULL) {
        return false;
    }
    PyObject *given = is_model(tag) ? *model_slot(core, value, PART_GIVEN) : NULL;
    return given == NULL || Py_REFCNT(given) == 1;
}

PyObject *model_holding(const Core *core, PyObject *cls, PyObject *fields, PyObject *given) {
    PyTypeObject *type = (PyTypeObject *)cls;
    if (!PyType_Check(cls) || !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) ||
        PyType_HasFeature(type, Py_TPFLAGS_IS_ABSTRACT)) {
        PyErr_Format(PyExc_TypeError, "%R is abstract, or is not a model's class", cls);
        return NULL;
    }
    PyObject *model = type->tp_alloc(type, 0);
    int status = model == NULL ? -1 : PyObject_GenericSetAttr(model, core->dict_attribute, fields);
    for (Py_ssize_t i = 0; status == 0 && i < MODEL_SLOTS; i++) {
        PyObject *name = PyDescr_NAME(PyTuple_GET_ITEM(core->model_slots, i));
        status = PyObject_GenericSetAttr(model, name, i == 0 ? given : Py_None);
    }
    if (status < 0) {
        Py_CLEAR(model);
    }
    return model;
}
