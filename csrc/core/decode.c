#include "decode.h"

#include "../layout.h"
#include "copy.h"
#include "objects.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The library's own unpacker stops at 32 levels and builds a tree of its own first. Its template
 * builds Python objects directly. */
#define MSGPACK_EMBED_STACK_SIZE 512
#include <msgpack/unpack.h>
#include <msgpack/unpack_define.h>

enum {
    CACHED_STRING_SIZE = 32,
    CACHED_TAG_SIZE = 256,
    ASCII_BLOCK_SIZE = 128,
    /* Fewer bytes than this seldom make enough containers to start a collection. */
    PAUSE_COLLECTOR_SIZE = 256,
};

typedef struct {
    Core *core;
    Spares *spares;
    size_t unclaimed; /* every item takes a byte, so containers may claim no more than this */
    /* Entries of the stack: the deepest that was used, and the first that is too deep. */
    const char *deepest;
    const char *floor;
    bool tagged;
} Reader;

static int malformed(const Reader *reader, const char *problem) {
    PyErr_Format(reader->core->corrupt_error, "a record %s", problem);
    return -1;
}

static inline int produce(PyObject *object, PyObject **out) {
    *out = object;
    return object == NULL ? -1 : 0;
}

static inline PyObject *on_root(Reader *Py_UNUSED(reader)) { return NULL; }

#define ON_NUMBER(name, type, convert)                                                             \
    static inline int on_##name(Reader *Py_UNUSED(reader), type number, PyObject **out) {          \
        return produce(convert(number), out);                                                      \
    }
ON_NUMBER(uint8, uint8_t, PyLong_FromLong)
ON_NUMBER(uint16, uint16_t, PyLong_FromLong)
ON_NUMBER(uint32, uint32_t, PyLong_FromLongLong)
ON_NUMBER(uint64, uint64_t, PyLong_FromUnsignedLongLong)
ON_NUMBER(int8, int8_t, PyLong_FromLong)
ON_NUMBER(int16, int16_t, PyLong_FromLong)
ON_NUMBER(int32, int32_t, PyLong_FromLong)
ON_NUMBER(int64, int64_t, PyLong_FromLongLong)
ON_NUMBER(float, float, PyFloat_FromDouble)
ON_NUMBER(double, double, PyFloat_FromDouble)

#define ON_CONSTANT(name, constant)                                                                \
    static inline int on_##name(Reader *Py_UNUSED(reader), PyObject **out) {                       \
        return produce(Py_NewRef(constant), out);                                                  \
    }
ON_CONSTANT(nil, Py_None)
ON_CONSTANT(true, Py_True)
ON_CONSTANT(false, Py_False)

static inline int claim(Reader *reader, size_t items, PyObject **entry) {
    if ((const char *)entry > reader->deepest) {
        reader->deepest = (const char *)entry;
        if (reader->deepest >= reader->floor) {
            return malformed(reader, "is nested more than 500 deep");
        }
    }
    if (items > reader->unclaimed) {
        return malformed(reader, "claims more items than it can hold");
    }
    reader->unclaimed -= items;
    return 0;
}

static inline int on_array(Reader *reader, size_t count, PyObject **out) {
    return claim(reader, count, out) < 0
               ? -1
               : produce(spares_take(reader->spares, (Py_ssize_t)count), out);
}

static inline int on_array_item(Reader *Py_UNUSED(reader), PyObject **list, PyObject *item) {
    Py_ssize_t filled = PyList_GET_SIZE(*list);
    Py_SET_SIZE(*list, filled + 1);
    PyList_SET_ITEM(*list, filled, item);
    return 0;
}

static inline int on_map(Reader *reader, size_t count, PyObject **out) {
    return claim(reader, 2 * count, out) < 0 ? -1 : produce(PyDict_New(), out);
}

/* On failure the key stays on the stack, to be released with it. */
static inline int on_map_item(Reader *reader, PyObject **dict, PyObject *key, PyObject *value) {
    int status = is_plain_key(key) ? PyDict_SetItem(*dict, key, value)
                                   : malformed(reader, "has a map key that is not a str or an int");
    Py_DECREF(value);
    if (status == 0) {
        Py_DECREF(key);
    }
    return status;
}

static int produce_text(Reader *reader, const char *data, size_t size, const char *errors,
                        PyObject **out) {
    if (produce(PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, errors), out) == 0) {
        return 0;
    }
    return PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)
               ? malformed(reader, "holds text that is not UTF-8")
               : -1;
}

static inline bool is_ascii(const char *data, size_t size) {
    unsigned char bits = 0;
    for (size_t i = 0; i < size; i++) {
        bits |= (unsigned char)data[i];
    }
    return bits <= INT8_MAX;
}

/* Checks as it copies, so that a long text is read once. It goes by blocks, because a loop that can
 * stop at any byte is not vectorized. */
static bool copy_ascii(char *restrict to, const char *restrict from, size_t size) {
    size_t done = 0;
    for (; size - done >= ASCII_BLOCK_SIZE; done += ASCII_BLOCK_SIZE) {
        if (!is_ascii(from + done, ASCII_BLOCK_SIZE)) {
            return false;
        }
        memcpy(to + done, from + done, ASCII_BLOCK_SIZE);
    }
    memcpy(to + done, from + done, size - done);
    return is_ascii(from + done, size - done);
}

/* For more than CACHED_STRING_SIZE bytes. Most text that is not ASCII shows it within those. */
static int produce_long_text(Reader *reader, const char *data, size_t size, PyObject **out) {
    if (is_ascii(data, CACHED_STRING_SIZE)) {
        if (produce(PyUnicode_New((Py_ssize_t)size, INT8_MAX), out) < 0) {
            return -1;
        }
        if (copy_ascii(ascii_data(*out), data, size)) {
            return 0;
        }
        Py_DECREF(*out);
    }
    return produce_text(reader, data, size, NULL, out);
}

/* Of 2 bytes or more. A key is too short to be worth a call; its first and last bytes may overlap.
 */
static inline bool same_text(const char *left, const char *right, size_t size) {
#define SAME_ENDS(n)                                                                               \
    (memcmp(left, right, (n)) == 0 && memcmp(left + size - (n), right + size - (n), n) == 0)
    return size >= 16  ? SAME_ENDS(16)
           : size >= 8 ? SAME_ENDS(8)
           : size >= 4 ? SAME_ENDS(4)
                       : SAME_ENDS(2);
#undef SAME_ENDS
}
_Static_assert(CACHED_STRING_SIZE <= 2 * 16, "same_text would miss the middle");

static inline int on_str(Reader *reader, const char *Py_UNUSED(base), const char *data, size_t size,
                         PyObject **out) {
    if (size <= 1) {
        /* The interpreter has these ready. */
        return produce_text(reader, size == 0 ? "" : data, size, NULL, out);
    }
    if (size > CACHED_STRING_SIZE) {
        return produce_long_text(reader, data, size, out);
    }
    PyObject **cached = &reader->core->strings[XXH3_64bits(data, size) % STRING_CACHE_SIZE];
    if (*cached != NULL && (size_t)PyUnicode_GET_LENGTH(*cached) == size &&
        same_text(ascii_data(*cached), data, size)) {
        return produce(Py_NewRef(*cached), out);
    }
    if (!is_ascii(data, size)) {
        return produce_text(reader, data, size, NULL, out);
    }
    if (produce(PyUnicode_New((Py_ssize_t)size, INT8_MAX), out) < 0) {
        return -1;
    }
    memcpy(ascii_data(*out), data, size);
    Py_XSETREF(*cached, Py_NewRef(*out));
    return 0;
}

static inline int on_bin(Reader *Py_UNUSED(reader), const char *Py_UNUSED(base), const char *data,
                         size_t size, PyObject **out) {
    return produce(PyBytes_FromStringAndSize(size == 0 ? "" : data, (Py_ssize_t)size), out);
}

static PyObject *big_int_from(const Core *core, const char *data, Py_ssize_t size) {
    PyObject *number = NULL, *arguments = NULL, *keywords = NULL;
    PyObject *method = PyObject_GetAttr((PyObject *)&PyLong_Type, core->from_bytes_name);
    if (method != NULL && (arguments = Py_BuildValue("(y#s)", data, size, "big")) != NULL &&
        (keywords = Py_BuildValue("{sO}", "signed", Py_True)) != NULL) {
        number = PyObject_Call(method, arguments, keywords);
    }
    Py_XDECREF(method);
    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    return number;
}

/* `data` starts with the type byte. A size of 0 means that the length wrapped around. */
static int on_ext(Reader *reader, const char *Py_UNUSED(base), const char *data, size_t size,
                  PyObject **out) {
    if (size == 0 || (unsigned char)data[0] > INT8_MAX) {
        return malformed(reader, "holds an unknown extension type");
    }
    if (data[0] == CODE_BIG_INT) {
        return produce(big_int_from(reader->core, data + 1, (Py_ssize_t)size - 1), out);
    }
    if (data[0] == CODE_SURROGATE_STR) {
        return produce_text(reader, data + 1, size - 1, "surrogatepass", out);
    }
    reader->tagged = true;
    PyObject **cached = &reader->core->tags[XXH3_64bits(data, size) % TAG_CACHE_SIZE];
    if (*cached != NULL && (size_t)PyBytes_GET_SIZE(*cached) == size &&
        memcmp(PyBytes_AS_STRING(*cached), data, size) == 0) {
        return produce(Py_NewRef(*cached), out);
    }
    *out = PyObject_CallFunction(reader->core->tag_type, "y#", data, (Py_ssize_t)size);
    if (*out != NULL && size <= CACHED_TAG_SIZE) {
        Py_XSETREF(*cached, Py_NewRef(*out));
    }
    return *out == NULL ? -1 : 0;
}

#define msgpack_unpack_struct(name) struct unpack##name
#define msgpack_unpack_func(type, name) static inline type unpack##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object PyObject *
#define msgpack_unpack_user Reader
#include <msgpack/unpack_template.h>

PyObject *decode_raw(Core *core, const char *data, size_t size, int wrappers, Spares *spares,
                     Findings *findings) {
    struct unpack_context context;
    const char *top = (const char *)context.stack;
    context.user = (Reader){.core = core,
                            .spares = spares,
                            .unclaimed = size,
                            .deepest = top,
                            .floor = (const char *)&context.stack[MAX_DEPTH + wrappers]};
    unpack_init(&context);
    size_t used = 0;
    PyObject *raw = NULL;
    /* Nothing made here is garbage, so collecting meanwhile would only walk it again and again. */
    bool paused = size >= PAUSE_COLLECTOR_SIZE && PyGC_Disable();
    int status = unpack_execute(&context, data, size, &used);
    if (paused) {
        PyGC_Enable();
    }
    if (status > 0) {
        raw = unpack_data(&context);
        if (used != size) {
            Py_CLEAR(raw);
        }
    } else {
        for (unsigned int level = 0; level < context.top; level++) {
            Py_DECREF(context.stack[level].obj);
            if (context.stack[level].ct == MSGPACK_CT_MAP_VALUE) {
                Py_DECREF(context.stack[level].map_key);
            }
        }
    }
    if (raw == NULL && !PyErr_Occurred()) {
        malformed(&context.user, "is not one MessagePack value");
    }
    findings->tagged = context.user.tagged;
    findings->levels = 1 + (int)((size_t)(context.user.deepest - top) / sizeof context.stack[0]);
    return raw;
}

PyObject *decode_value(Core *core, const char *data, size_t size) {
    Findings findings;
    PyObject *value = decode_raw(core, data, size, 0, NULL, &findings);
    if (value != NULL && findings.tagged) {
        Py_SETREF(value, materialize_in_place(core, value, 0));
    }
    return value;
}

/* The template cannot stop after two items, so this finds where they end. 0 if it is no int. */
static size_t int_width(unsigned char first) {
    if (first >= 0xcc && first <= 0xd3) {
        return 1 + ((size_t)1 << (first & 3));
    }
    return first <= INT8_MAX || first >= 0xe0;
}

PyObject *decode_stamp(Core *core, const char *data, size_t size) {
    enum { ARRAY_OF_TWO = 0x92, LONGEST_INT = 9 };
    unsigned char first = size == 0 ? 0 : (unsigned char)data[0];
    size_t start = first == 0xdd ? 5 : first == 0xdc ? 3 : 1, end = start;
    bool fits = start == 1 ? first >= ARRAY_OF_TWO && first <= 0x9f
                           : size >= start && load_big_endian(data + 1, (int)start - 1) >= 2;
    for (int i = 0; fits && i < 2; i++) {
        size_t width = end < size ? int_width((unsigned char)data[end]) : 0;
        end += width;
        fits = width > 0 && end <= size;
    }
    if (!fits) {
        malformed(&(Reader){.core = core}, "has a malformed body");
        return NULL;
    }
    char pair[1 + 2 * LONGEST_INT] = {(char)ARRAY_OF_TWO};
    memcpy(pair + 1, data + start, end - start);
    PyObject *stamp = decode_value(core, pair, 1 + end - start);
    if (stamp != NULL) {
        Py_SETREF(stamp, PyList_AsTuple(stamp));
    }
    return stamp;
}
