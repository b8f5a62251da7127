/* A growing bytes object, and msgpack-c's packer instantiated on it as pack_str, pack_array, ... */
#ifndef YAAB_BUFFER_H
#define YAAB_BUFFER_H

#include "core.h"

enum { BUFFER_INLINE_SIZE = 2048 };

/* It may point into itself, so it cannot be copied. */
typedef struct {
    Core *core;
    PyObject *bytes; /* owned; NULL for as long as the contents fit in `inline_data` */
    char *data;
    size_t size;
    size_t capacity;
    /* Whether a str that is not ASCII may keep its UTF-8. That is quick if it is encoded again, but
     * a thread's state would hold all such text twice. */
    bool caches_utf8;
    bool takes_tags;  /* for raw values; a Tag in a live one is refused */
    bool has_objects; /* whether anything was written that has to be rebuilt on loading */
    char inline_data[BUFFER_INLINE_SIZE];
} Buffer;

static inline void buffer_init(Buffer *buffer, Core *core) {
    buffer->core = core;
    buffer->bytes = NULL;
    buffer->data = buffer->inline_data;
    buffer->size = 0;
    buffer->caches_utf8 = buffer->takes_tags = buffer->has_objects = false;
    buffer->capacity = BUFFER_INLINE_SIZE;
}

/* Makes room for `extra` more bytes. Refuses to outgrow one record. */
__attribute__((cold)) int buffer_grow(Buffer *buffer, size_t extra);

/* Gives up the contents, and leaves the buffer empty. */
PyObject *buffer_take(Buffer *buffer);

static inline void buffer_release(Buffer *buffer) { Py_CLEAR(buffer->bytes); }

static inline int buffer_reserve(Buffer *buffer, size_t extra) {
    return extra > buffer->capacity - buffer->size ? buffer_grow(buffer, extra) : 0;
}

static inline Py_ALWAYS_INLINE int buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (buffer_reserve(buffer, size) < 0) {
        return -1;
    }
    char *end = buffer->data + buffer->size;
    buffer->size += size;
    memcpy(end, data, size);
    return 0;
}

#include <msgpack/pack_define.h>
#include <msgpack/timestamp.h>
#define msgpack_pack_inline_func(name) static inline Py_ALWAYS_INLINE int pack##name
#define msgpack_pack_user Buffer *
#define msgpack_pack_append_buffer(buffer, data, size) return buffer_append(buffer, data, size)
#define msgpack_pack_ext pack_ext
#include <msgpack/pack_template.h>

#endif
