#include "encode.h"

#include "objects.h"

enum { MAX_HEADER_SIZE = 6, UNCOMMON = 1 };
/* As in yaab/_reference/codec.py. */
enum { CONTAINER_WEIGHT = 16, HEAVY = 128, MOST_REPEATED = 1 << 24 };

void error_within_key(Core *core, PyObject *key) {
    if (!PyErr_ExceptionMatches(core->serialization_error)) {
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    PyObject *path = PyObject_GetAttr(error, core->path_name);
    if (path != NULL) {
        PyList_Insert(path, 0, key);
        Py_DECREF(path);
    }
    PyErr_SetRaisedException(error);
}

void error_within_item(Core *core, PyObject *list, Py_ssize_t index) {
    if (!PyErr_ExceptionMatches(core->serialization_error)) {
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    Py_XDECREF(PyObject_CallFunction(core->locate, "OOn", error, list, index));
    PyErr_SetRaisedException(error);
}

static int encode_extension(Buffer *out, int code, const char *data, Py_ssize_t size) {
    if (buffer_reserve(out, (size_t)size) < 0 || pack_ext(out, (size_t)size, (int8_t)code) < 0) {
        return -1;
    }
    return buffer_append(out, data, (size_t)size);
}

int encode_tag(Buffer *out, PyObject *tag) {
    return encode_extension(out, tag_code(tag), PyBytes_AS_STRING(tag) + 1,
                            PyBytes_GET_SIZE(tag) - 1);
}

/* Steals `payload`, which is NULL if making it failed. */
static int encode_payload(Buffer *out, int code, PyObject *payload) {
    if (payload == NULL) {
        return -1;
    }
    int status = encode_extension(out, code, PyBytes_AS_STRING(payload), PyBytes_GET_SIZE(payload));
    Py_DECREF(payload);
    return status;
}

static PyObject *big_int_bytes(const Core *core, PyObject *number) {
    PyObject *bytes = NULL, *method = NULL, *arguments = NULL, *keywords = NULL;
    PyObject *bits = PyObject_CallMethodNoArgs(number, core->bit_length_name);
    if (bits != NULL && (method = PyObject_GetAttr(number, core->to_bytes_name)) != NULL &&
        (arguments = Py_BuildValue("(ns)", PyLong_AsSsize_t(bits) / 8 + 1, "big")) != NULL &&
        (keywords = Py_BuildValue("{sO}", "signed", Py_True)) != NULL) {
        bytes = PyObject_Call(method, arguments, keywords);
    }
    Py_XDECREF(bits);
    Py_XDECREF(method);
    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    return bytes;
}

static int encode_wide_int(Buffer *out, PyObject *number) {
    int overflow;
    long long narrow = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow) {
        return pack_int64(out, narrow);
    }
    unsigned long long magnitude = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred()) {
        return pack_uint64(out, magnitude);
    }
    PyErr_Clear();
    return encode_payload(out, CODE_BIG_INT, big_int_bytes(out->core, number));
}

/* Most text is a key, and too short to be worth a call. Its first and last bytes may overlap. */
static inline void copy_text(char *to, const char *from, size_t size) {
    if (size > 16) {
        memcpy(to, from, size);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* msgpack-c's packer once more, as put_str, ..., on a cursor with room known to follow it. */
#define msgpack_pack_inline_func(name) static inline Py_ALWAYS_INLINE int put##name
#define msgpack_pack_user char **
#define msgpack_pack_append_buffer(cursor, data, size)                                             \
    return memcpy(*(cursor), data, size), *(cursor) += (size), 0
#undef msgpack_pack_ext
#define msgpack_pack_ext put_ext
#include <msgpack/pack_template.h>

static inline Py_ALWAYS_INLINE int encode_utf8(Buffer *out, const char *text, size_t size) {
    /* Asking for too much refuses nothing that fits, because a checksum has to follow. */
    if (buffer_reserve(out, MAX_HEADER_SIZE + size) < 0) {
        return -1;
    }
    char *start = out->data, *cursor = start + out->size;
    put_str(&cursor, size);
    out->size = (size_t)(cursor - start) + size;
    copy_text(cursor, text, size);
    return 0;
}

static int encode_wide_str(Buffer *out, PyObject *text) {
    /* Before the conversion, so that an oversized text is refused without a copy. */
    if (buffer_reserve(out, (size_t)PyUnicode_GET_LENGTH(text)) < 0) {
        return -1;
    }
    /* A str could keep its UTF-8, but a thread's state would then hold all such text twice. */
    PyObject *utf8 = PyUnicode_AsUTF8String(text);
    if (utf8 != NULL) {
        int status = encode_utf8(out, PyBytes_AS_STRING(utf8), (size_t)PyBytes_GET_SIZE(utf8));
        Py_DECREF(utf8);
        return status;
    }
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
        return -1;
    }
    PyErr_Clear();
    return encode_payload(out, CODE_SURROGATE_STR,
                          PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass"));
}

static int encode_other(Buffer *out, PyObject *value, int depth);

static inline bool is_ascii_text(PyObject *value) {
    return PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value);
}

static inline Py_ALWAYS_INLINE int encode_ascii(Buffer *out, PyObject *text) {
    return encode_utf8(out, ascii_data(text), (size_t)PyUnicode_GET_LENGTH(text));
}

/* The commonest leaves, which run no Python code, and so need no reference of their own. Returns
 * UNCOMMON for any other value. */
static inline Py_ALWAYS_INLINE int encode_common(Buffer *out, PyObject *value) {
    if (is_ascii_text(value)) {
        return encode_ascii(out, value);
    }
    Py_ssize_t number;
    if (PyLong_CheckExact(value) && read_small_int(value, &number)) {
        return pack_int32(out, (int32_t)number);
    }
    if (PyFloat_CheckExact(value)) {
        return pack_double(out, PyFloat_AS_DOUBLE(value));
    }
    const PyCompactUnicodeObject *wide = (const PyCompactUnicodeObject *)value;
    if (PyUnicode_CheckExact(value) && wide->utf8 != NULL) {
        return encode_utf8(out, wide->utf8, (size_t)wide->utf8_length);
    }
    return UNCOMMON;
}

static inline int encode_uncommon(Buffer *out, PyObject *value, int depth) {
    Py_INCREF(value);
    int status = encode_other(out, value, depth);
    Py_DECREF(value);
    return status;
}

static inline Py_ALWAYS_INLINE int encode_item(Buffer *out, PyObject *value, int depth) {
    int status = encode_common(out, value);
    return status == UNCOMMON ? encode_uncommon(out, value, depth) : status;
}

int changed_while_saving(Buffer *out) {
    PyErr_SetString(out->core->serialization_error, "the value changed while it was being saved");
    return -1;
}

static int encode_list(Buffer *out, PyObject *list, bool tagged, int depth) {
    Py_ssize_t count = PyList_GET_SIZE(list);
    out->repeats.weight += CONTAINER_WEIGHT + (size_t)count;
    if (pack_array(out, (size_t)count) < 0 ||
        (tagged && encode_tag(out, PyList_GET_ITEM(list, 0)) < 0)) {
        return -1;
    }
    for (Py_ssize_t i = tagged; i < count; i++) {
        if (encode_item(out, PyList_GET_ITEM(list, i), depth + 1) < 0) {
            error_within_item(out->core, list, i);
            return -1;
        }
        if (PyList_GET_SIZE(list) != count) {
            return changed_while_saving(out);
        }
    }
    return 0;
}

/* Swaps the map header in [start, entries) for that of a PAIRS list. The entries stay as they are:
 * encoding them again would take time exponential in the nesting. */
static int turn_into_pairs(Buffer *out, size_t start, size_t entries, Py_ssize_t count) {
    size_t end = out->size;
    if (pack_array(out, 2 * (size_t)count + 1) < 0 || pack_ext(out, 0, CODE_PAIRS) < 0) {
        return -1;
    }
    char header[2 * MAX_HEADER_SIZE];
    size_t header_size = out->size - end;
    memcpy(header, out->data + end, header_size);
    memmove(out->data + start + header_size, out->data + entries, end - entries);
    memcpy(out->data + start, header, header_size);
    out->size = start + header_size + (end - entries);
    return 0;
}

static inline Py_ALWAYS_INLINE int encode_entry(Buffer *out, PyObject *key, PyObject *value,
                                                int depth) {
    int status = is_ascii_text(key) ? encode_ascii(out, key) : UNCOMMON;
    if (status == UNCOMMON) {
        /* Python code may run, and drop the entry. */
        Py_INCREF(key);
        Py_INCREF(value);
        if ((status = encode_value(out, key, depth)) == 0 &&
            (status = encode_value(out, value, depth)) < 0) {
            error_within_key(out->core, key);
        }
        Py_DECREF(key);
        Py_DECREF(value);
    } else if (status == 0 && (status = encode_common(out, value)) != 0) {
        Py_INCREF(key);
        if (status < 0 || (status = encode_uncommon(out, value, depth)) < 0) {
            error_within_key(out->core, key);
        }
        Py_DECREF(key);
    }
    return status;
}

static bool starts_array(char first) {
    unsigned char byte = (unsigned char)first;
    return (byte & 0xf0) == 0x90 || byte == 0xdc || byte == 0xdd;
}

static int encode_dict(Buffer *out, PyObject *dict, int depth) {
    Py_ssize_t count = PyDict_GET_SIZE(dict), written = 0, position = 0;
    size_t start = out->size;
    out->repeats.weight += CONTAINER_WEIGHT + 2 * (size_t)count;
    if (pack_map(out, (size_t)count) < 0) {
        return -1;
    }
    size_t entries = out->size;
    bool plain = true;
    PyObject *key, *value;
    while (written < count && PyDict_Next(dict, &position, &key, &value)) {
        bool is_exact = is_plain_key(key), may_be_text = !is_exact && PyUnicode_Check(key);
        size_t key_at = out->size;
        if (encode_entry(out, key, value, depth + 1) < 0) {
            return -1;
        }
        /* A subclass of str is written as a str, unless it has a form of its own. */
        plain = plain && (is_exact || (may_be_text && !starts_array(out->data[key_at])));
        written++;
    }
    if (written != count || PyDict_GET_SIZE(dict) != count) {
        return changed_while_saving(out);
    }
    return plain ? 0 : turn_into_pairs(out, start, entries, count);
}

static int encode_tuple(Buffer *out, PyObject *tuple, int depth) {
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    out->repeats.weight += CONTAINER_WEIGHT + (size_t)count;
    if (pack_array(out, (size_t)count + 1) < 0 || pack_ext(out, 0, CODE_TUPLE) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (encode_item(out, PyTuple_GET_ITEM(tuple, i), depth + 1) < 0) {
            error_within_item(out->core, tuple, i);
            return -1;
        }
    }
    return 0;
}

static int encode_contents(Buffer *out, PyObject *value, int depth) {
    if (depth >= MAX_DEPTH) {
        PyErr_SetString(out->core->serialization_error,
                        "the value is nested more than 500 deep, or contains itself");
        return -1;
    }
    if (PyDict_CheckExact(value)) {
        return encode_dict(out, value, depth);
    }
    if (PyList_CheckExact(value)) {
        return encode_list(out, value, false, depth);
    }
    if (PyTuple_CheckExact(value)) {
        return encode_tuple(out, value, depth);
    }
    out->has_objects = true;
    PyObject *parts = flatten_object(out->core, value);
    if (parts == NULL) {
        return -1;
    }
    int status = PyList_CheckExact(parts) ? encode_list(out, parts, true, depth)
                                          : encode_item(out, parts, depth);
    Py_DECREF(parts);
    return status;
}

static int encode_again(Buffer *out, PyObject *value, int depth, PyObject *known) {
    Repeats *repeats = &out->repeats;
    repeats->repeated += PyLong_AsSize_t(PyTuple_GET_ITEM(known, 1));
    if (repeats->repeated > MOST_REPEATED) {
        PyObject *error = PyObject_CallNoArgs(out->core->too_repetitive);
        if (error != NULL) {
            PyErr_SetRaisedException(error);
        }
        return -1;
    }
    repeats->is_inside = true;
    int status = encode_contents(out, value, depth);
    repeats->is_inside = false;
    return status;
}

/* Each place that holds a container gets a copy of it, so a few that hold each other many times
 * over would fill the memory long before they filled a record. */
Py_NO_INLINE static int encode_shared(Buffer *out, PyObject *value, int depth) {
    Repeats *repeats = &out->repeats;
    if (repeats->heavy == NULL && (repeats->heavy = PyDict_New()) == NULL) {
        return -1;
    }
    PyObject *address = PyLong_FromVoidPtr(value);
    if (address == NULL) {
        return -1;
    }
    size_t before = repeats->weight;
    PyObject *known = PyDict_GetItem(repeats->heavy, address);
    int status =
        known != NULL ? encode_again(out, value, depth, known) : encode_contents(out, value, depth);
    if (status == 0 && known == NULL && repeats->weight - before >= HEAVY) {
        known = Py_BuildValue("(On)", value, (Py_ssize_t)(repeats->weight - before));
        status = known == NULL ? -1 : PyDict_SetItem(repeats->heavy, address, known);
        Py_XDECREF(known);
    }
    Py_DECREF(address);
    return status;
}

/* One reference to `value` is its holder's, and one is the encoder's. */
static inline int encode_container(Buffer *out, PyObject *value, int depth) {
    bool is_watched = out->repeats.weight > UNWATCHED_WEIGHT && !out->repeats.is_inside;
    return is_watched && Py_REFCNT(value) > 2 ? encode_shared(out, value, depth)
                                              : encode_contents(out, value, depth);
}

static int encode_other(Buffer *out, PyObject *value, int depth) {
    if (PyDict_CheckExact(value) || PyList_CheckExact(value)) {
        return encode_container(out, value, depth);
    }
    if (value == Py_None) {
        return pack_nil(out);
    }
    if (PyBool_Check(value)) {
        return value == Py_True ? pack_true(out) : pack_false(out);
    }
    if (PyUnicode_CheckExact(value)) {
        return encode_wide_str(out, value);
    }
    if (PyLong_CheckExact(value)) {
        return encode_wide_int(out, value);
    }
    if (PyBytes_CheckExact(value)) {
        size_t size = (size_t)PyBytes_GET_SIZE(value);
        return pack_bin(out, size) < 0 ? -1 : buffer_append(out, PyBytes_AS_STRING(value), size);
    }
    if (out->takes_tags && is_tag(out->core, value)) {
        return encode_tag(out, value);
    }
    return encode_container(out, value, depth);
}

int encode_value(Buffer *out, PyObject *value, int depth) { return encode_item(out, value, depth); }

static size_t utf8_size(PyObject *text) {
    size_t length = (size_t)PyUnicode_GET_LENGTH(text), size = length;
    if (PyUnicode_IS_ASCII(text)) {
        return size;
    }
#define COUNT_CONTINUATION_BYTES(characters)                                                       \
    for (size_t i = 0; i < length; i++) {                                                          \
        Py_UCS4 character = (characters)[i];                                                       \
        size += (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);       \
    }
    if (PyUnicode_KIND(text) == PyUnicode_1BYTE_KIND) {
        COUNT_CONTINUATION_BYTES(PyUnicode_1BYTE_DATA(text))
    } else if (PyUnicode_KIND(text) == PyUnicode_2BYTE_KIND) {
        COUNT_CONTINUATION_BYTES(PyUnicode_2BYTE_DATA(text))
    } else {
        COUNT_CONTINUATION_BYTES(PyUnicode_4BYTE_DATA(text))
    }
#undef COUNT_CONTINUATION_BYTES
    return size + 2; /* the longer header of a text with surrogates */
}

static size_t int_size(PyObject *number) {
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) {
        return _PyLong_NumBits(number) / 8 + 1 + MAX_HEADER_SIZE;
    }
    if (small >= -32 && small <= INT8_MAX) {
        return 1;
    }
    return small == (int16_t)small ? 3 : small == (int32_t)small ? 5 : 9;
}

size_t leaf_size(PyObject *leaf) {
    if (PyUnicode_CheckExact(leaf)) {
        size_t size = utf8_size(leaf);
        return size + (size < 32 ? 1 : MAX_HEADER_SIZE);
    }
    if (PyLong_CheckExact(leaf)) {
        return int_size(leaf);
    }
    if (PyBytes_Check(leaf)) {
        return (size_t)PyBytes_GET_SIZE(leaf) + MAX_HEADER_SIZE;
    }
    return PyFloat_CheckExact(leaf) ? 9 : 1;
}
