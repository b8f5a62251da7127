#include "frame.h"

#include "checksum.h"
#include "encode.h"

static const char MAGIC_AND_VERSION[FRAME_KIND_AT] = {'Y', 'A', 'A', 'B', 2};
enum { LENGTH_SIZE = FRAME_PARENT_AT - FRAME_LENGTH_AT };

int frame_begin(Buffer *out, FrameKind kind, uint64_t parent) {
    out->size = 0;
    if (buffer_reserve(out, FRAME_HEADER_SIZE) < 0) {
        return -1;
    }
    memcpy(out->data, MAGIC_AND_VERSION, sizeof MAGIC_AND_VERSION);
    out->data[FRAME_KIND_AT] = (char)kind;
    store_big_endian(out->data + FRAME_PARENT_AT, FRAME_CHECKSUM_SIZE, parent);
    out->size = FRAME_HEADER_SIZE;
    return 0;
}

int frame_begin_record(Buffer *out, FrameKind kind, uint64_t parent, Heading heading) {
    size_t length = kind == FRAME_DELTA ? UINT32_MAX : kind == FRAME_NOTE ? 3 : 4;
    if (frame_begin(out, kind, parent) < 0 || pack_array(out, length) < 0 ||
        pack_int64(out, heading.step) < 0 || pack_int64(out, heading.time) < 0) {
        return -1;
    }
    return kind == FRAME_FULL || kind == FRAME_BASE ? encode_value(out, heading.thread_id, 0) : 0;
}

PyObject *frame_seal(Buffer *out) {
    if (buffer_reserve(out, FRAME_CHECKSUM_SIZE) < 0) {
        return NULL;
    }
    store_big_endian(out->data + FRAME_LENGTH_AT, LENGTH_SIZE, out->size - FRAME_HEADER_SIZE);
    store_big_endian(out->data + out->size, FRAME_CHECKSUM_SIZE, checksum(out->data, out->size));
    out->size += FRAME_CHECKSUM_SIZE;
    return buffer_take(out);
}

static const char *find_damage(const char *data, size_t size) {
    if (size < FRAME_OVERHEAD || memcmp(data, MAGIC_AND_VERSION, sizeof MAGIC_AND_VERSION) != 0) {
        return "is damaged, or is not in format 2";
    }
    if (size > FRAME_MAX_SIZE) {
        return "exceeds 256 MiB";
    }
    if (load_big_endian(data + FRAME_LENGTH_AT, LENGTH_SIZE) != size - FRAME_OVERHEAD) {
        return "has the wrong length";
    }
    if (checksum(data, size - FRAME_CHECKSUM_SIZE) != frame_checksum(data, size)) {
        return "fails its checksum";
    }
    return (unsigned char)data[FRAME_KIND_AT] > FRAME_BASE ? "is of an unknown kind" : NULL;
}

int frame_open(Core *core, const char *data, size_t size, Frame *frame) {
    const char *damage = find_damage(data, size);
    if (damage != NULL) {
        PyErr_Format(core->corrupt_error, "a record %s", damage);
        return -1;
    }
    *frame = (Frame){
        .kind = frame_is_full(data, size) ? FRAME_FULL : (FrameKind)data[FRAME_KIND_AT],
        .parent = frame_parent(data),
        .name = frame_name(data, size),
        .body = data + FRAME_HEADER_SIZE,
        .body_size = size - FRAME_OVERHEAD,
    };
    return 0;
}
