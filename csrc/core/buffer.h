/* A growing bytes object, and msgpack-c's packer instantiated on it as pack_str, pack_array, ... */
#ifndef YAAB_BUFFER_H
#define YAAB_BUFFER_H

#include "core.h"

typedef struct {
    Core *core;
    PyObject *bytes; /* owned; NULL until the first write */
    char *data;
    size_t size;
    size_t capacity;
} Buffer;

/* Makes room for `extra` more bytes. Refuses to outgrow one record. */
int buffer_grow(Buffer *buffer, size_t extra);

/* Gives up the contents, which must not be empty. */
PyObject *buffer_take(Buffer *buffer);

static inline void buffer_release(Buffer *buffer) { Py_CLEAR(buffer->bytes); }

static inline int buffer_reserve(Buffer *buffer, size_t extra) {
    return extra > buffer->capacity - buffer->size ? buffer_grow(buffer, extra) : 0;
}

static inline int buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (buffer_reserve(buffer, size) < 0) {
        return -1;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return 0;
}

#include <msgpack/pack_define.h>
#include <msgpack/timestamp.h>
#define msgpack_pack_inline_func(name) static inline int pack##name
#define msgpack_pack_user Buffer *
#define msgpack_pack_append_buffer(buffer, data, size) return buffer_append(buffer, data, size)
#define msgpack_pack_ext pack_ext
#include <msgpack/pack_template.h>

#endif
