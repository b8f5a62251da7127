#include "frame.h"

#include "checksum.h"
#include "encode.h"

enum { OLDEST_VERSION = 2, VERSION = 3 };
static const char MAGIC_AND_VERSION[FRAME_KIND_AT] = {'Y', 'A', 'A', 'B', VERSION};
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
    size_t length = is_delta_kind(kind) ? UINT32_MAX : kind == FRAME_NOTE ? 3 : 4;
    if (frame_begin(out, kind, parent) < 0 || pack_array(out, length) < 0 ||
        pack_int64(out, heading.step) < 0 || pack_int64(out, heading.time) < 0) {
        return -1;
    }
    return is_full_kind(kind) ? encode_value(out, heading.thread_id, 0) : 0;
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
    if (size > FRAME_MAX_SIZE) {
        return "exceeds 256 MiB";
    }
    if (load_big_endian(data + FRAME_LENGTH_AT, LENGTH_SIZE) != size - FRAME_OVERHEAD) {
        return "has the wrong length";
    }
    bool whole = checksum(data, size - FRAME_CHECKSUM_SIZE) == frame_checksum(data, size);
    return whole ? NULL : "fails its checksum";
}

static const char *find_problem(const char *data, size_t size) {
    if (size < FRAME_OVERHEAD || memcmp(data, MAGIC_AND_VERSION, FRAME_VERSION_AT) != 0 ||
        (unsigned char)data[FRAME_VERSION_AT] < OLDEST_VERSION) {
        return "is damaged, or is not in format 2 or 3";
    }
    const char *damage = find_damage(data, size);
    unsigned char version = (unsigned char)data[FRAME_VERSION_AT];
    if (damage != NULL) {
        return version > VERSION ? "is damaged, or a newer release of yaab wrote it" : damage;
    }
    if (version > VERSION) {
        return version & FRAME_ENCRYPTED
                   ? "is encrypted"
                   : "is in a later format: a newer release of yaab wrote it, so upgrade to read "
                     "it";
    }
    return (unsigned char)data[FRAME_KIND_AT] > FRAME_FULL_PROGRESS ? "is of an unknown kind"
                                                                    : NULL;
}

int frame_open(Core *core, const char *data, size_t size, Frame *frame) {
    const char *problem = find_problem(data, size);
    if (problem != NULL) {
        PyErr_Format(core->corrupt_error, "a record %s", problem);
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
