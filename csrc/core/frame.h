/* The envelope around every stored body: a header in front, a checksum behind. */
#ifndef YAAB_FRAME_H
#define YAAB_FRAME_H

#include "../layout.h"
#include "buffer.h"

/* Whether a frame of this kind holds operations. */
static inline bool is_delta_kind(FrameKind kind) {
    return kind == FRAME_DELTA || kind == FRAME_PROGRESS;
}

/* What loading a record costs, in bytes. Most progress is thrown away without being applied. */
static inline size_t record_cost(FrameKind kind, size_t size) {
    enum { FIXED_COST = 64, PROGRESS_DIVISOR = 4 };
    return (size + FIXED_COST) / (kind == FRAME_PROGRESS ? PROGRESS_DIVISOR : 1);
}

/* A checked frame; a base counts as a full one. `body` points into the bytes that it was opened
 * from. */
typedef struct {
    FrameKind kind;
    uint64_t parent;
    uint64_t name;
    const char *body;
    size_t body_size;
} Frame;

/* Drops what `out` holds, and starts a frame there. */
int frame_begin(Buffer *out, FrameKind kind, uint64_t parent);

/* What a record's body starts with. Only a full frame or a base holds the thread's id. */
typedef struct {
    PyObject *thread_id;
    long long step;
    long long time;
} Heading;

/* The same for a record. A delta's array gets the widest header, for its length to be filled in at
 * the end. */
int frame_begin_record(Buffer *out, FrameKind kind, uint64_t parent, Heading heading);

/* Finishes the frame and takes it out of `out`. */
PyObject *frame_seal(Buffer *out);

int frame_open(Core *core, const char *data, size_t size, Frame *frame);

#endif
