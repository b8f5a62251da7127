/* yaab._native. Each function is specified by its namesake in yaab._reference. */
#include "../store/memory.h"
#include "chats.h"
#include "copy.h"
#include "decode.h"
#include "diff.h"
#include "digest.h"
#include "encode.h"
#include "fold.h"
#include "frame.h"
#include "loop.h"
#include "operation.h"
#include "structures.h"
#include "replay.h"
#include "stepping.h"
#include "tracker.h"
#include "watch.h"
#include "whole.h"

static PyObject *native_reduce_channel(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("reduce_channel", count, 3, 3) < 0) {
        return NULL;
    }
    return reduce_channel(PyModule_GetState(module), args[0], args[1], args[2]);
}

static PyObject *native_advance_superstep(PyObject *module, PyObject *const *args,
                                          Py_ssize_t count) {
    if (check_argument_count("advance_superstep", count, 3, 3) < 0) {
        return NULL;
    }
    Fold fold = {.core = PyModule_GetState(module), .reducers = args[1]};
    fold.state = PyObject_CallOneArg((PyObject *)&PyDict_Type, args[0]);
    if (fold.state != NULL && fold_updates(&fold, args[2]) < 0) {
        Py_CLEAR(fold.state);
    }
    return fold.state;
}

static PyObject *native_encode_checkpoint(PyObject *module, PyObject *value) {
    Buffer out;
    buffer_init(&out, PyModule_GetState(module));
    PyObject *frame = NULL;
    if (frame_begin(&out, FRAME_VALUE, 0) == 0 && encode_value(&out, value, 0) == 0) {
        frame = frame_seal(&out);
    }
    buffer_release(&out);
    return frame;
}

static PyObject *native_decode_checkpoint(PyObject *module, PyObject *blob) {
    Core *core = PyModule_GetState(module);
    Py_buffer view;
    if (PyObject_GetBuffer(blob, &view, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    PyObject *value = NULL;
    Frame frame;
    if (frame_open(core, view.buf, (size_t)view.len, &frame) == 0) {
        if (frame.kind == FRAME_VALUE) {
            value = decode_value(core, frame.body, frame.body_size);
        } else {
            PyErr_SetString(core->corrupt_error, "a record of a thread is read through its saver");
        }
    }
    PyBuffer_Release(&view);
    return value;
}

/* For a function that takes a value, and perhaps how many containers are around it. */
static int read_depth(const char *function, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count(function, count, 1, 2) < 0) {
        return -1;
    }
    long depth = count > 1 ? PyLong_AsLong(args[1]) : 0;
    return depth == -1 && PyErr_Occurred() ? -1 : clamp_depth(depth);
}

static PyObject *native_to_raw(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    int around = read_depth("to_raw", args, count);
    if (around < 0) {
        return NULL;
    }
    Buffer out;
    buffer_init(&out, PyModule_GetState(module));
    PyObject *raw = encode_and_copy(&out, args[0], around);
    buffer_release(&out);
    return raw;
}

static PyObject *native_pack_operation(PyObject *module, PyObject *operation) {
    return pack_operation(PyModule_GetState(module), operation);
}

static PyObject *native_copy_value(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    int around = read_depth("copy_value", args, count);
    if (around < 0) {
        return NULL;
    }
    PyObject *copy = copy_if_plain(args[0], around);
    if (copy != NULL || PyErr_Occurred()) {
        return copy;
    }
    Buffer out;
    buffer_init(&out, PyModule_GetState(module));
    if (encode_value(&out, args[0], around) == 0) {
        copy = decode_value(out.core, out.data, out.size);
    }
    buffer_release(&out);
    return copy;
}

static PyObject *native_digest(PyObject *module, PyObject *value) {
    return digest_of(PyModule_GetState(module), value);
}

static PyObject *native_materialize(PyObject *module, PyObject *raw) {
    return materialize(PyModule_GetState(module), raw, 0);
}

static PyObject *native_replay(PyObject *module, PyObject *args) {
    PyObject *thread_id, *frames, *visit = Py_None, *earlier = Py_None;
    if (!PyArg_ParseTuple(args, "UO!|OO:replay", &thread_id, &PyList_Type, &frames, &visit,
                          &earlier)) {
        return NULL;
    }
    return replay(PyModule_GetState(module), thread_id, frames, visit, earlier);
}

static PyObject *native_first_frame(PyObject *module, PyObject *args) {
    Heading heading;
    PyObject *snapshot;
    if (!PyArg_ParseTuple(args, "ULLO:first_frame", &heading.thread_id, &heading.step,
                          &heading.time, &snapshot)) {
        return NULL;
    }
    return first_frame(PyModule_GetState(module), heading, snapshot);
}

static PyObject *native_base_frame(PyObject *module, PyObject *args) {
    Heading heading;
    PyObject *raw;
    unsigned long long name;
    int is_ordered = false;
    if (!PyArg_ParseTuple(args, "ULLOK|p:base_frame", &heading.thread_id, &heading.step,
                          &heading.time, &raw, &name, &is_ordered)) {
        return NULL;
    }
    return base_frame(PyModule_GetState(module), name, heading, raw, is_ordered);
}

static PyObject *native_stamp(PyObject *module, PyObject *frame) {
    return stamp_of(PyModule_GetState(module), frame);
}

static PyObject *native_model_holding(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (check_argument_count("model_holding", count, 3, 3) < 0) {
        return NULL;
    }
    return model_holding(PyModule_GetState(module), args[0], args[1], args[2]);
}

static PyObject *native_find_messages(PyObject *module, PyObject *args) {
    PyObject *messages, *wanted;
    if (!PyArg_ParseTuple(args, "O!O!:find_messages", &PyList_Type, &messages, &PySet_Type,
                          &wanted)) {
        return NULL;
    }
    return find_messages(PyModule_GetState(module), messages, wanted);
}

static PyObject *native_call_plain(PyObject *Py_UNUSED(module), PyObject *const *args,
                                   Py_ssize_t count) {
    return call_plain(args, count);
}

static PyObject *native_take_plain_steps(PyObject *module, PyObject *const *args,
                                         Py_ssize_t count) {
    return take_plain_steps(PyModule_GetState(module), args, count);
}

static int add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    if (type == NULL) {
        return -1;
    }
    int status = PyModule_AddType(module, (PyTypeObject *)type);
    Py_DECREF(type);
    return status;
}

static int native_exec(PyObject *module) {
    Core *core = PyModule_GetState(module);
    watch_start(core);
#define IMPORT(field, from, name)                                                                  \
    if ((core->field = import_from(module, from, name)) == NULL) {                                 \
        return -1;                                                                                 \
    }
    CORE_IMPORTS(IMPORT)
#define INTERN(text)                                                                               \
    if ((core->text##_name = PyUnicode_InternFromString(#text)) == NULL) {                         \
        return -1;                                                                                 \
    }
    CORE_NAMES(INTERN)
    if ((core->getattribute = PyUnicode_InternFromString("__getattribute__")) == NULL ||
        structures_start(core) < 0 || add_type(module, &tracker_spec) < 0 ||
        add_type(module, &stepping_spec) < 0) {
        return -1;
    }
    return add_type(module, &memory_store_spec);
}

static int native_traverse(PyObject *module, visitproc visit, void *arg) {
    Core *core = PyModule_GetState(module);
#define VISIT_IMPORT(field, from, name) Py_VISIT(core->field);
    CORE_IMPORTS(VISIT_IMPORT)
    return 0;
}

/* There is no m_clear: a Tracker uses this state for as long as it lives. */
static void native_free(void *module) {
    Core *core = PyModule_GetState(module);
    watch_stop(core);
#define CLEAR_IMPORT(field, from, name) Py_CLEAR(core->field);
    CORE_IMPORTS(CLEAR_IMPORT)
#define CLEAR_NAME(text) Py_CLEAR(core->text##_name);
    CORE_NAMES(CLEAR_NAME)
    Py_CLEAR(core->dict_attribute);
    Py_CLEAR(core->getattribute);
    for (size_t i = 0; i < STRING_CACHE_SIZE; i++) {
        Py_CLEAR(core->strings[i]);
    }
    for (size_t i = 0; i < TAG_CACHE_SIZE; i++) {
        Py_CLEAR(core->tags[i]);
    }
}

static PyMethodDef native_functions[] = {
    {"reduce_channel", FASTCALL(native_reduce_channel), NULL},
    {"advance_superstep", FASTCALL(native_advance_superstep), NULL},
    {"encode_checkpoint", native_encode_checkpoint, METH_O,
     PyDoc_STR("Return `value` as one checksummed frame, which `decode_checkpoint` reads.\n\n"
               "Raises SerializationError if the value cannot be saved.")},
    {"decode_checkpoint", native_decode_checkpoint, METH_O, NULL},
    {"copy_value", FASTCALL(native_copy_value), NULL},
    {"to_raw", FASTCALL(native_to_raw), NULL},
    {"digest", native_digest, METH_O, NULL},
    {"pack_operation", native_pack_operation, METH_O, NULL},
    {"materialize", native_materialize, METH_O, NULL},
    {"replay", native_replay, METH_VARARGS, NULL},
    {"first_frame", native_first_frame, METH_VARARGS, NULL},
    {"base_frame", native_base_frame, METH_VARARGS, NULL},
    {"model_holding", FASTCALL(native_model_holding), NULL},
    {"find_messages", native_find_messages, METH_VARARGS, NULL},
    {"call_plain", FASTCALL(native_call_plain), NULL},
    {"take_plain_steps", FASTCALL(native_take_plain_steps), NULL},
    {"stamp", native_stamp, METH_O, NULL},
    {NULL},
};

static PyModuleDef_Slot native_slots[] = {{Py_mod_exec, native_exec}, {0, NULL}};

static PyModuleDef native_module = {
    PyModuleDef_HEAD_INIT,         .m_name = "_native",     .m_size = sizeof(Core),
    .m_methods = native_functions, .m_slots = native_slots, .m_traverse = native_traverse,
    .m_free = native_free,
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&native_module); }
