/* The operations on single threads. The scripts hold their rules. */
#include "redis.h"

#include <openssl/evp.h>

enum { LENGTH_SIZE = 4, FILTER_BITS = 8192 };

static void add_name(Batch *batch, uint64_t name) {
    char bytes[FRAME_CHECKSUM_SIZE];
    store_big_endian(bytes, sizeof bytes, name);
    BATCH_ADD(batch, {bytes, sizeof bytes});
}

static void add_number(Batch *batch, int64_t number) {
    Digits room;
    Bytes digits = decimal(&room, number);
    BATCH_ADD(batch, digits);
}

static int take_verdict(Call *call, const redisReply *reply, bool *accepted) {
    *accepted = reply->type == REDIS_REPLY_INTEGER && reply->integer == 1;
    return reply->type == REDIS_REPLY_INTEGER ? 0 : reply_fail(call, reply);
}

/* In one word, since a request may have only 3,999 on ElastiCache Serverless. */
static void add_packed(Batch *batch, const Bytes *frames, size_t count) {
    Text packed = {0};
    for (size_t i = 0; i < count; i++) {
        char length[LENGTH_SIZE];
        store_big_endian(length, sizeof length, frames[i].size);
        text_add(&packed, (Bytes){length, sizeof length});
        text_add(&packed, frames[i]);
    }
    batch->words.failed |= packed.failed;
    BATCH_ADD(batch, {packed.data, packed.size});
    text_free(&packed);
}

/* The index is kept for twice the TTL, once in each term. A term is half the TTL, so the index
 * outlives its threads although most writes do not touch it. */
static void add_term(const Redis *self, Batch *batch, int64_t now_ms) {
    if (self->ttl_ms == 0) {
        BATCH_ADD(batch, LITERAL(""));
        return;
    }
    Digits rooms[2];
    Bytes ttl = decimal(&rooms[0], self->ttl_ms);
    Bytes term = decimal(&rooms[1], 2 * now_ms / self->ttl_ms);
    BATCH_ADD(batch, ttl, LITERAL(" "), term);
}

static void add_write(Redis *self, const Write *write, int64_t now_ms) {
    Batch *batch = &self->batch;
    begin_script(self, batch, SCRIPT_APPEND, write->thread_id);
    add_name(batch, write->parent);
    add_name(batch, write->head);
    BATCH_ADD(batch, write->status);
    add_term(self, batch, now_ms);
    add_row(batch, write, now_ms);
    BATCH_ADD(batch, write->frames[write->frame_count - 1]);
    if (write->frame_count > 1) {
        add_packed(batch, write->frames, write->frame_count - 1);
    }
}

/* How many of the first writes are for different threads, and so may run in any order. */
static size_t count_independent(const Write *writes, size_t count) {
    uint8_t seen[FILTER_BITS / 8] = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t bit = hash_thread_id(writes[i].thread_id) % FILTER_BITS;
        for (size_t j = 0; seen[bit / 8] >> bit % 8 & 1 && j < i; j++) {
            if (compare_bytes(writes[i].thread_id, writes[j].thread_id) == 0) {
                return i;
            }
        }
        seen[bit / 8] |= 1 << bit % 8;
    }
    return count;
}

static int commit_independent(Redis *self, Call *call, Write *writes, size_t count) {
    int64_t now_ms = clock_now_ms(self);
    batch_clear(&self->batch);
    for (size_t i = 0; i < count; i++) {
        add_write(self, &writes[i], now_ms);
    }
    Batch doubts = {0};
    int status = batch_run(&self->batch, call, &self->cluster);
    for (size_t i = 0; status == 0 && i < count; i++) {
        const redisReply *reply = self->batch.requests[i].reply;
        writes[i].accepted = reply->type == REDIS_REPLY_ARRAY;
        status = writes[i].accepted ? 0 : take_verdict(call, reply, &writes[i].accepted);
        for (size_t j = 0; j < reply_length(reply); j++) {
            index_doubt(self, &doubts, reply_string(reply, j));
        }
    }
    if (status < 0) {
        batch_free(&doubts);
        return -1;
    }
    return index_tidy(self, call, &doubts);
}

int threads_commit(Redis *self, Call *call, Write *writes, size_t count) {
    for (size_t done = 0, more; done < count; done += more) {
        more = count_independent(writes + done, count - done);
        if (commit_independent(self, call, writes + done, more) < 0) {
            return -1;
        }
    }
    return 0;
}

/* The reply is [head, row, number of the oldest frame, frames from the newest back...]. */
static int take_frames(Redis *self, Call *call, const redisReply *reply, Segment *segment) {
    Bytes head = reply_string(reply, 0);
    ThreadRow row = {0};
    if (head.size != FRAME_CHECKSUM_SIZE || !reply_number(reply, 2, &segment->first) ||
        !parse_row(reply_string(reply, 1), clock_now_ms(self), &row) ||
        (segment->head = load_big_endian(head.data, FRAME_CHECKSUM_SIZE)) == 0) {
        return call_fail(call, FAILURE_CORRUPT, "thread '%.*s' has a damaged or missing field",
                         (int)segment->thread_id.size, segment->thread_id.data);
    }
    segment->lease_left_ms = row.lease_left_ms;
    for (size_t i = 3; i < reply->elements; i++) {
        if (segment_prepend(call, segment, reply_string(reply, i)) < 0) {
            return -1;
        }
    }
    return 0;
}

/* What `text` stands for, in `room`. Or `text` itself, if it is not base64. */
static Bytes from_base64(Bytes text, unsigned char *room) {
    const char *padding = text.size == 0 ? NULL : memchr(text.data, '=', text.size);
    size_t padded = padding == NULL ? 0 : text.size - (size_t)(padding - text.data);
    size_t size = text.size / 4 * 3;
    if (text.size == 0 || text.size > INT_MAX || text.size % 4 != 0 || padded > 2 ||
        (padded == 2 && padding[1] != '=') ||
        EVP_DecodeBlock(room, (const unsigned char *)text.data, (int)text.size) != (int)size) {
        return text;
    }
    return (Bytes){(char *)room, size - padded};
}

/* The reply is [step, blob]. */
static int take_blob(Call *call, const redisReply *reply, Segment *segment) {
    if (!reply_number(reply, 0, &segment->first)) {
        return call_fail(call, FAILURE_CORRUPT, "thread '%.*s' has a step that is out of range",
                         (int)segment->thread_id.size, segment->thread_id.data);
    }
    Bytes text = reply_string(reply, 1);
    unsigned char *room = PyMem_RawMalloc(text.size);
    if (room == NULL) {
        return out_of_memory(call);
    }
    int status = segment_prepend(call, segment, from_base64(text, room));
    PyMem_RawFree(room);
    return status;
}

static bool is_sought(const Segment *segment, bool upstream) {
    return upstream ? !segment->found : !segment->upstream;
}

static int read_from(Redis *self, Call *call, Segment *segments, size_t count, bool upstream) {
    Batch *batch = &self->batch;
    batch_clear(batch);
    for (Segment *segment = segments; segment < segments + count; segment++) {
        if (is_sought(segment, upstream)) {
            begin_script(self, batch, upstream ? SCRIPT_READ_UPSTREAM : SCRIPT_READ,
                         segment->thread_id);
            add_number(batch, segment->last);
        }
    }
    int status = batch_run(batch, call, &self->cluster);
    size_t next = 0;
    for (Segment *segment = segments; status == 0 && segment < segments + count; segment++) {
        if (!is_sought(segment, upstream)) {
            continue;
        }
        const redisReply *reply = batch->requests[next++].reply;
        segment->found = reply->type != REDIS_REPLY_NIL;
        if (segment->found) {
            status = upstream ? take_blob(call, reply, segment)
                              : take_frames(self, call, reply, segment);
        }
    }
    return status;
}

int threads_read(Redis *self, Call *call, Segment *segments, size_t count) {
    return read_from(self, call, segments, count, false) < 0
               ? -1
               : read_from(self, call, segments, count, true);
}

static int run_for_verdict(Redis *self, Call *call, bool *accepted) {
    int status = batch_run(&self->batch, call, &self->cluster) < 0
                     ? -1
                     : take_verdict(call, self->batch.requests[0].reply, accepted);
    batch_clear(&self->batch);
    return status;
}

int threads_trim(Redis *self, Call *call, Trim *trim) {
    begin_script(self, &self->batch, SCRIPT_TRIM, trim->thread_id);
    add_number(&self->batch, trim->sequence);
    add_name(&self->batch, trim->checksum);
    BATCH_ADD(&self->batch, trim->base);
    return run_for_verdict(self, call, &trim->accepted);
}

static int erase_upstream(Redis *self, Call *call, Erasure *erasure) {
    begin_script(self, &self->batch, SCRIPT_ERASE_UPSTREAM, erasure->thread_id);
    return run_for_verdict(self, call, &erasure->accepted);
}

/* Upstream's key is in another slot, so it takes a request of its own. It goes first where no
 * fence can object: left behind by a crash, it would bring the thread back at an old step. */
int threads_erase(Redis *self, Call *call, Erasure *erasure) {
    if (erasure->head == 0 && erase_upstream(self, call, erasure) < 0) {
        return -1;
    }
    begin_script(self, &self->batch, SCRIPT_ERASE, erasure->thread_id);
    add_name(&self->batch, erasure->head);
    if (run_for_verdict(self, call, &erasure->accepted) < 0) {
        return -1;
    }
    return erasure->head != 0 && erasure->accepted ? erase_upstream(self, call, erasure) : 0;
}
