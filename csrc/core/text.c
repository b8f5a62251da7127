#include "text.h"

enum {
    /* A splice must spare this many items, and one part in this many of the new text. */
    LEAST_SHARED = 64,
    LEAST_SHARED_PART = 8,
    /* Copying is far quicker than decoding, so it takes this many items to count as one byte. */
    COPIED_PER_COST = 1024,
    BLOCK_LENGTH = 256,
};

/* Bytes are read as a str of one byte for each code point. */
typedef struct {
    const char *data;
    int width;
    Py_ssize_t length;
} Items;

static Items items_of(PyObject *text) {
    return PyUnicode_CheckExact(text)
               ? (Items){PyUnicode_DATA(text), PyUnicode_KIND(text), PyUnicode_GET_LENGTH(text)}
               : (Items){PyBytes_AS_STRING(text), PyUnicode_1BYTE_KIND, PyBytes_GET_SIZE(text)};
}

/* Whether `count` items are the same in both, `offset` items from their start or from their end. */
static inline bool same_items(Items left, Items right, Py_ssize_t offset, Py_ssize_t count,
                              bool from_end) {
    Py_ssize_t i = from_end ? left.length - offset - count : offset;
    Py_ssize_t j = from_end ? right.length - offset - count : offset;
    if (count == 1) {
        return PyUnicode_READ(left.width, left.data, i) ==
               PyUnicode_READ(right.width, right.data, j);
    }
    return left.width == right.width &&
           memcmp(left.data + i * left.width, right.data + j * right.width,
                  (size_t)(count * left.width)) == 0;
}

static inline Py_ALWAYS_INLINE Py_ssize_t count_shared(Items left, Items right, Py_ssize_t most,
                                                       bool from_end) {
    /* Unrelated texts mostly differ at once. */
    if (most <= 0 || !same_items(left, right, 0, 1, from_end)) {
        return 0;
    }
    Py_ssize_t shared = 1;
    while (most - shared >= BLOCK_LENGTH &&
           same_items(left, right, shared, BLOCK_LENGTH, from_end)) {
        shared += BLOCK_LENGTH;
    }
    while (shared < most && same_items(left, right, shared, 1, from_end)) {
        shared++;
    }
    return shared;
}

Py_ssize_t text_least_shared(Py_ssize_t length) {
    return Py_MAX(LEAST_SHARED, length / LEAST_SHARED_PART);
}

bool text_next_run(PyObject *old, PyObject *bytes, Splice *run) {
    const char *before = PyBytes_AS_STRING(old), *after = PyBytes_AS_STRING(bytes);
    Py_ssize_t start = run->start + run->added, length = PyBytes_GET_SIZE(bytes);
    start += count_shared((Items){before + start, 1, length - start},
                          (Items){after + start, 1, length - start}, length - start, false);
    Py_ssize_t end = start;
    while (end < length &&
           memcmp(before + end, after + end, (size_t)Py_MIN(LEAST_SHARED, length - end)) != 0) {
        end = Py_MIN(end + LEAST_SHARED, length);
    }
    while (end > start && before[end - 1] == after[end - 1]) {
        end--;
    }
    *run = (Splice){start, end - start, end - start};
    return end > start;
}

bool text_find_splice(PyObject *old, PyObject *text, Splice *splice) {
    Items before = items_of(old), after = items_of(text);
    Py_ssize_t most = Py_MIN(before.length, after.length);
    Py_ssize_t least = text_least_shared(after.length);
    if (most < least) {
        return false;
    }
    Py_ssize_t start = count_shared(before, after, most, false);
    Py_ssize_t shared = start + count_shared(before, after, most - start, true);
    *splice = (Splice){start, before.length - shared, after.length - shared};
    return shared >= least;
}

size_t text_splice_cost(PyObject *old, Splice splice) {
    Py_ssize_t length = text_length(old);
    bool in_place =
        splice.start == length || (PyBytes_CheckExact(old) && splice.removed == splice.added);
    return in_place ? 0 : (size_t)length / COPIED_PER_COST;
}

PyObject *text_slice(PyObject *text, Py_ssize_t start, Py_ssize_t end) {
    return PyUnicode_CheckExact(text)
               ? PyUnicode_Substring(text, start, end)
               : PyBytes_FromStringAndSize(PyBytes_AS_STRING(text) + start, end - start);
}

/* Works in place where it can. After a failure, `*text` is NULL. */
static void append(PyObject **text, PyObject *piece) {
    if (PyUnicode_CheckExact(piece)) {
        PyUnicode_Append(text, piece);
    } else {
        PyBytes_Concat(text, piece);
    }
}

/* Bytes that have been hashed remember it, so they must stay as they are. */
static bool can_overwrite(PyObject *text) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return PyBytes_CheckExact(text) && Py_REFCNT(text) == 1 &&
           ((PyBytesObject *)text)->ob_shash == -1;
#pragma GCC diagnostic pop
}

PyObject *text_splice(PyObject *text, Py_ssize_t start, Py_ssize_t removed, PyObject *piece) {
    Py_ssize_t length = text_length(text);
    if (start == length) {
        append(&text, piece);
        return text;
    }
    if (removed == text_length(piece) && can_overwrite(text)) {
        memcpy(PyBytes_AS_STRING(text) + start, PyBytes_AS_STRING(piece), (size_t)removed);
        return text;
    }
    PyObject *end = text_slice(text, start + removed, length);
    PyObject *spliced = end == NULL ? NULL : text_slice(text, 0, start);
    Py_DECREF(text);
    if (spliced != NULL) {
        append(&spliced, piece);
    }
    if (spliced != NULL) {
        append(&spliced, end);
    }
    Py_XDECREF(end);
    return spliced;
}
