/* A growing bytes object, and msgpack-c's packer instantiated on it as pack_str, pack_array, ... */
#ifndef YAAB_BUFFER_H
#define YAAB_BUFFER_H

#include "core.h"

enum { BUFFER_INLINE_SIZE = 2048 };

/* What the encoder knows of containers that are held more than once. A weight stands for the memory
 * that a copy takes, and is 1 for an item. */
typedef struct {
    size_t weight;   /* of all that was written */
    size_t repeated; /* the part of that which had been written before */
    PyObject
        *heavy; /* owned, or NULL: a dict from an address to its container and that one's weight */
    bool is_inside; /* a container that is being written again */
} Repeats;

/* Up to this weight, nothing is kept of the containers that are written. */
enum { UNWATCHED_WEIGHT = 1 << 20 };

/* It may point into itself, so it cannot be copied. */
typedef struct {
    Core *core;
    PyObject *bytes; /* owned; NULL for as long as the contents fit in `inline_data` */
    char *data;
    size_t size;
    size_t capacity;
    Repeats repeats;
    bool takes_tags;  /* for raw values; a Tag in a live one is refused */
    bool has_objects; /* whether anything was written that has to be rebuilt on loading */
    char inline_data[BUFFER_INLINE_SIZE];
} Buffer;

static inline void buffer_init(Buffer *buffer, Core *core) {
    buffer->core = core;
    buffer->bytes = NULL;
    buffer->data = buffer->inline_data;
    buffer->size = 0;
    buffer->repeats = (Repeats){0};
    buffer->takes_tags = buffer->has_objects = false;
    buffer->capacity = BUFFER_INLINE_SIZE;
}

/* Makes room for `extra` more bytes. Refuses to outgrow one record. */
__attribute__((cold)) int buffer_grow(Buffer *buffer, size_t extra);

/* Gives up the contents, and leaves the buffer empty. */
PyObject *buffer_take(Buffer *buffer);

static inline void buffer_release(Buffer *buffer) {
    Py_CLEAR(buffer->bytes);
    Py_CLEAR(buffer->repeats.heavy);
}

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
