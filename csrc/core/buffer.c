#include "buffer.h"

#include "../layout.h"

/* Small enough for pymalloc, large enough for most deltas. */
enum { FIRST_CAPACITY = 448 };

int buffer_grow(Buffer *buffer, size_t extra) {
    if (extra > FRAME_MAX_SIZE - buffer->size) {
        PyErr_SetString(buffer->core->serialization_error,
                        "one record cannot exceed 256 MiB; keep large data outside the state");
        return -1;
    }
    size_t needed = buffer->size + extra;
    size_t capacity = Py_MIN(Py_MAX(needed + needed / 2, FIRST_CAPACITY), (size_t)FRAME_MAX_SIZE);
    if (buffer->bytes == NULL) {
        buffer->bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)capacity);
    } else {
        _PyBytes_Resize(&buffer->bytes, (Py_ssize_t)capacity);
    }
    if (buffer->bytes == NULL) {
        *buffer = (Buffer){.core = buffer->core};
        return -1;
    }
    buffer->data = PyBytes_AS_STRING(buffer->bytes);
    buffer->capacity = capacity;
    return 0;
}

PyObject *buffer_take(Buffer *buffer) {
    PyObject *bytes = buffer->bytes;
    Py_ssize_t size = (Py_ssize_t)buffer->size;
    *buffer = (Buffer){.core = buffer->core};
    _PyBytes_Resize(&bytes, size);
    return bytes;
}
