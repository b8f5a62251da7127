#include "buffer.h"

#include "../layout.h"

enum { MAPPED_SIZE = 128 << 10, SLACK_DIVISOR = 32 };

/* For a buffer whose bytes are no longer its own. */
static void empty(Buffer *buffer) {
    PyObject *heavy = buffer->repeats.heavy;
    buffer_init(buffer, buffer->core);
    Py_XDECREF(heavy);
}

int buffer_grow(Buffer *buffer, size_t extra) {
    if (extra > FRAME_MAX_SIZE - buffer->size) {
        PyErr_SetString(buffer->core->serialization_error,
                        "one record cannot exceed 256 MiB; keep large data outside the state");
        return -1;
    }
    /* One large value gets little more than it needs, which leaves little to give back. */
    size_t wanted = Py_MAX(2 * buffer->capacity, buffer->size + extra + BUFFER_INLINE_SIZE);
    /* Large frames tend to be as large as the last one, and growing by stages copies and faults. */
    wanted = Py_MAX(wanted, buffer->core->expected_size);
    buffer->core->expected_size = 0;
    size_t capacity = Py_MIN(wanted, (size_t)FRAME_MAX_SIZE);
    if (buffer->bytes != NULL) {
        _PyBytes_Resize(&buffer->bytes, (Py_ssize_t)capacity);
    } else if ((buffer->bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)capacity)) != NULL) {
        memcpy(PyBytes_AS_STRING(buffer->bytes), buffer->data, buffer->size);
    }
    if (buffer->bytes == NULL) {
        empty(buffer);
        return -1;
    }
    buffer->data = PyBytes_AS_STRING(buffer->bytes);
    buffer->capacity = capacity;
    return 0;
}

/* malloc maps fresh pages for any block larger than the largest it has freed. So a large block
 * keeps a little slack: trimmed, it would never be enough for the next one. */
static void trim(PyObject **bytes, size_t size) {
    if (size >= MAPPED_SIZE && (size_t)PyBytes_GET_SIZE(*bytes) - size <= size / SLACK_DIVISOR) {
        Py_SET_SIZE(*bytes, (Py_ssize_t)size);
        PyBytes_AS_STRING(*bytes)[size] = '\0';
    } else {
        _PyBytes_Resize(bytes, (Py_ssize_t)size);
    }
}

PyObject *buffer_take(Buffer *buffer) {
    PyObject *bytes = buffer->bytes;
    if (bytes == NULL) {
        bytes = PyBytes_FromStringAndSize(buffer->data, (Py_ssize_t)buffer->size);
    } else {
        buffer->core->expected_size = buffer->size + buffer->size / SLACK_DIVISOR / 2;
        trim(&bytes, buffer->size);
    }
    empty(buffer);
    return bytes;
}
