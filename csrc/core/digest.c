#include "digest.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "../layout.h"
#include "diff.h"
#include "objects.h"

enum { NONE, BOOL, INT, FLOAT, STR, BYTES, TAG, LIST, PAIR, MAP, SET };
typedef enum { FAILED = -1, DONE, NOT_PLAIN } Status;

/* Nothing here runs Python code or makes a container, so no value changes under a walk. */
typedef struct {
    Core *core;
    bool is_raw;
    /* Containers that hold each other many times over are left to the codec to refuse. */
    Py_ssize_t size_left;
} Walk;

/* What an item counts for against `size_left`. It is more than the codec needs for any. */
enum { ITEM_SIZE = 64 };

static void put_word(unsigned char *bytes, uint64_t word) {
    for (int i = 0; i < 8; i++) {
        bytes[i] = (unsigned char)(word >> (8 * i));
    }
}

static inline Py_ALWAYS_INLINE uint64_t mix(uint64_t kind, uint64_t first, uint64_t second) {
    unsigned char words[24];
    put_word(words, kind);
    put_word(words + 8, first);
    put_word(words + 16, second);
    return XXH3_64bits(words, sizeof words);
}

static Status of_bytes(Walk *walk, const char *data, Py_ssize_t size, int kind, uint64_t *digest) {
    if (!walk->is_raw && (walk->size_left -= size) < 0) {
        return NOT_PLAIN;
    }
    *digest = XXH3_64bits_withSeed(data, (size_t)size, (uint64_t)kind);
    return DONE;
}

static Status of_text(Walk *walk, PyObject *text, int kind, uint64_t *digest) {
    if (PyUnicode_IS_COMPACT_ASCII(text)) {
        return of_bytes(walk, ascii_data(text), PyUnicode_GET_LENGTH(text), kind, digest);
    }
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass");
    if (bytes == NULL) {
        return FAILED;
    }
    Status status = of_bytes(walk, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes), kind, digest);
    Py_DECREF(bytes);
    return status;
}

static Status of_int(Walk *walk, PyObject *number, uint64_t *digest) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow == 0) {
        *digest = mix(INT, (uint64_t)value, 0);
        return DONE;
    }
    PyObject *text = PyNumber_ToBase(number, 16);
    Status status = text == NULL ? FAILED : of_text(walk, text, INT, digest);
    Py_XDECREF(text);
    return status;
}

static uint64_t of_float(double number) {
    if (fabs(number) < 0x1p53 && (double)(long long)number == number) {
        return mix(INT, (uint64_t)(long long)number, 0);
    }
    union {
        double number;
        uint64_t bits;
    } both = {number};
    unsigned char bytes[8];
    put_word(bytes, both.bits);
    return XXH3_64bits_withSeed(bytes, isnan(number) ? 0 : sizeof bytes, FLOAT);
}

static Status of_value(Walk *walk, PyObject *value, int depth, uint64_t *digest);

static Status add_pair(Walk *walk, PyObject *key, PyObject *value, int depth, uint64_t *sum) {
    uint64_t of_key = 0, of_entry = 0;
    Status status = of_value(walk, key, depth, &of_key);
    if (status == DONE) {
        status = of_value(walk, value, depth, &of_entry);
    }
    *sum += mix(PAIR, of_key, of_entry);
    return status;
}

static Status of_dict(Walk *walk, PyObject *dict, int depth, uint64_t *digest) {
    Py_ssize_t position = 0;
    PyObject *key, *value;
    uint64_t sum = 0;
    Status status = DONE;
    while (status == DONE && PyDict_Next(dict, &position, &key, &value)) {
        status = add_pair(walk, key, value, depth + 1, &sum);
    }
    *digest = mix(MAP, sum, (uint64_t)PyDict_GET_SIZE(dict));
    return status;
}

static Status of_list(Walk *walk, PyObject *list, int depth, uint64_t *digest) {
    PyObject **items = list_items(list);
    Py_ssize_t size = PyList_GET_SIZE(list);
    int code = walk->is_raw && is_tagged_list(walk->core, list) ? tag_code(items[0]) : -1;
    uint64_t total = 0, item = 0;
    Status status = DONE;
    if (code == CODE_PAIRS || code == CODE_COUNTER || code == CODE_DEFAULT_DICT ||
        code == CODE_MAPPING_PROXY) {
        for (Py_ssize_t i = 1; status == DONE && i + 1 < size; i += 2) {
            status = add_pair(walk, items[i], items[i + 1], depth + 1, &total);
        }
        *digest = mix(MAP, total, (uint64_t)size / 2);
        return status;
    }
    bool is_set = code == CODE_SET || code == CODE_FROZENSET;
    for (Py_ssize_t i = is_set; status == DONE && i < size; i++) {
        status = of_value(walk, items[i], depth + 1, &item);
        total = is_set ? total + item : mix(LIST, total, item);
    }
    *digest = mix(is_set ? SET : LIST, total, (uint64_t)(size - is_set));
    return status;
}

static Status of_value(Walk *walk, PyObject *value, int depth, uint64_t *digest) {
    if (!walk->is_raw && (walk->size_left -= ITEM_SIZE) < 0) {
        return NOT_PLAIN;
    }
    if (PyUnicode_CheckExact(value)) {
        return of_text(walk, value, STR, digest);
    }
    if (PyLong_CheckExact(value)) {
        return of_int(walk, value, digest);
    }
    if (PyBytes_CheckExact(value) || (walk->is_raw && is_tag(walk->core, value))) {
        int kind = PyBytes_CheckExact(value) ? BYTES : TAG;
        return of_bytes(walk, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value), kind, digest);
    }
    if (is_leaf(value)) {
        *digest = PyFloat_CheckExact(value)
                      ? of_float(PyFloat_AS_DOUBLE(value))
                      : mix(value == Py_None ? NONE : BOOL, value == Py_True, 0);
        return DONE;
    }
    if (depth < MAX_DEPTH && PyDict_CheckExact(value)) {
        return of_dict(walk, value, depth, digest);
    }
    if (depth < MAX_DEPTH && PyList_CheckExact(value)) {
        return of_list(walk, value, depth, digest);
    }
    return NOT_PLAIN;
}

PyObject *digest_of(Core *core, PyObject *value) {
    uint64_t digest = 0;
    Status status = of_value(&(Walk){core, false, FRAME_MAX_SIZE}, value, 0, &digest);
    if (status == NOT_PLAIN) {
        Buffer out;
        buffer_init(&out, core);
        PyObject *raw = encode_and_copy(&out, value, 0);
        buffer_release(&out);
        status = raw == NULL ? FAILED : of_value(&(Walk){core, true, 0}, raw, 0, &digest);
        Py_XDECREF(raw);
    }
    if (status == NOT_PLAIN) {
        PyErr_SetString(PyExc_SystemError, "the codec gave a value that is not raw");
    }
    return status == DONE ? PyLong_FromUnsignedLongLong(digest >> 1) : NULL;
}
