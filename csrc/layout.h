/* Where things are in a frame. Stores need this much and no more; see docs/format.md. */
#ifndef YAAB_LAYOUT_H
#define YAAB_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    FRAME_VALUE,
    FRAME_FULL,
    FRAME_DELTA,
    FRAME_NOTE,
    FRAME_BASE,
    FRAME_PROGRESS,
    FRAME_FULL_PROGRESS
} FrameKind;

enum {
    FRAME_VERSION_AT = 4,
    FRAME_ENCRYPTED = 0x80, /* a bit of the version */
    FRAME_KIND_AT = 5,
    FRAME_LENGTH_AT = 6,
    FRAME_PARENT_AT = 10,
    FRAME_HEADER_SIZE = 18,
    FRAME_CHECKSUM_SIZE = 8,
    FRAME_OVERHEAD = FRAME_HEADER_SIZE + FRAME_CHECKSUM_SIZE,
    FRAME_MAX_SIZE = 256 << 20,
};

/* In a read, stands for the number of the oldest frame that a thread still has. */
enum { OLDEST_FRAME = -1 };

static inline uint64_t load_big_endian(const char *from, int size) {
    uint64_t number = 0;
#pragma GCC unroll 8
    for (int i = 0; i < size; i++) {
        number = number << 8 | (unsigned char)from[i];
    }
    return number;
}

static inline void store_big_endian(char *to, int size, uint64_t number) {
#pragma GCC unroll 8
    for (int i = 0; i < size; i++) {
        to[i] = (char)(number >> (8 * (size - 1 - i)));
    }
}

/* These need a frame of at least FRAME_OVERHEAD bytes. */
static inline uint64_t frame_checksum(const char *frame, size_t size) {
    return load_big_endian(frame + size - FRAME_CHECKSUM_SIZE, FRAME_CHECKSUM_SIZE);
}

/* What the next frame names as its parent. That is the checksum, except for a base: a full frame
 * that stands in for a pruned history, and so goes by the name of the record that it replaced. */
static inline uint64_t frame_name(const char *frame, size_t size) {
    return frame[FRAME_KIND_AT] == FRAME_BASE
               ? load_big_endian(frame + FRAME_PARENT_AT, FRAME_CHECKSUM_SIZE)
               : frame_checksum(frame, size);
}

static inline uint64_t frame_parent(const char *frame) {
    return frame[FRAME_KIND_AT] == FRAME_BASE
               ? 0
               : load_big_endian(frame + FRAME_PARENT_AT, FRAME_CHECKSUM_SIZE);
}

static inline int is_full_kind(int kind) {
    return kind == FRAME_FULL || kind == FRAME_BASE || kind == FRAME_FULL_PROGRESS;
}

/* This takes any bytes. */
static inline int frame_is_full(const char *frame, size_t size) {
    return size >= FRAME_OVERHEAD && is_full_kind(frame[FRAME_KIND_AT]);
}

#endif
