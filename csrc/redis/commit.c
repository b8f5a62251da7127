/* Appends to threads. append.lua holds the rules. */
#include "redis.h"

enum { LENGTH_SIZE = 4, FILTER_BITS = 8192 };

void add_name(Batch *batch, uint64_t name) {
    char bytes[FRAME_CHECKSUM_SIZE];
    store_big_endian(bytes, sizeof bytes, name);
    BATCH_ADD(batch, {bytes, sizeof bytes});
}

static bool asks_for_upstream(const Write *write) { return write->parent == 0 && write->if_lapsed; }

static int take_verdict(Call *call, const redisReply *reply, Write *write) {
    /* A cluster refuses a script whose keys lie apart. The caller then reads before it writes. */
    if (reply->type == REDIS_REPLY_ERROR && asks_for_upstream(write)) {
        write->accepted = write->is_postponed = false;
        return 0;
    }
    bool is_number = reply->type == REDIS_REPLY_INTEGER;
    write->accepted = reply->type == REDIS_REPLY_ARRAY || (is_number && reply->integer == 1);
    write->is_postponed = reply->type == REDIS_REPLY_ERROR; /* Any other fails the batch. */
    return is_number || write->accepted || write->is_postponed ? 0 : reply_fail(call, reply);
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

static void add_write(Redis *self, const Write *write, int64_t now_us) {
    Batch *batch = &self->batch;
    int64_t now_ms = now_us / 1000;
    if (asks_for_upstream(write)) {
        begin_first_append(self, batch, write->thread_id);
    } else {
        begin_script(self, batch, SCRIPT_APPEND, write->thread_id);
    }
    add_name(batch, write->parent);
    add_name(batch, write->head);
    BATCH_ADD(batch, write->status);
    add_term(self, batch, now_ms);
    add_row(batch, write, now_ms);
    BATCH_ADD(batch, write->frames[write->frame_count - 1]);
    bool has_frames = write->frame_count > 1, has_labels = write->labels.data != NULL;
    if (write->graph.data != NULL || write->if_lapsed || write->lease_ms == 0 || has_frames ||
        has_labels) {
        Digits room;
        Bytes microseconds = decimal(&room, 1000 + (now_us % 1000));
        BATCH_ADD(batch, write->if_lapsed ? LITERAL("?") : LITERAL("!"), {microseconds.data + 1, 3},
                  write->graph.data == NULL ? LITERAL("") : LITERAL("="), write->graph);
    }
    if (has_frames || has_labels) {
        add_packed(batch, write->frames, write->frame_count - 1);
    }
    if (has_labels) {
        BATCH_ADD(batch, write->labels);
    }
}

/* Adds a request that removes an entry of the index, unless its thread bears it out. */
static void doubt_entry(const Redis *self, Batch *doubts, Bytes entry) {
    const char *nul = entry.data == NULL ? NULL : memchr(entry.data, '\0', entry.size);
    if (nul != NULL) {
        Bytes thread_id = {nul + 1, entry.size - (size_t)(nul + 1 - entry.data)};
        begin_script(self, doubts, SCRIPT_UNLIST, thread_id);
        BATCH_ADD(doubts, entry);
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
    /* A new thread may have the index tidied, which takes a second exchange. */
    if (self->ttl_ms != 0 && writes->parent == 0 && call_may_wait(call) < 0) {
        return -1;
    }
    if (!self->batch.is_under_way) {
        int64_t now_us = clock_now_us(self);
        batch_clear(&self->batch);
        for (size_t i = 0; i < count; i++) {
            add_write(self, &writes[i], now_us);
        }
    }
    Batch doubts = {0};
    int status = batch_run(&self->batch, call, &self->cluster);
    for (size_t i = 0; status == 0 && i < count; i++) {
        const redisReply *reply = self->batch.requests[i].reply;
        status = take_verdict(call, reply, &writes[i]);
        for (size_t j = 0; j < reply_length(reply); j++) {
            doubt_entry(self, &doubts, reply_string(reply, j));
        }
    }
    /* The writes are stored, so only an interruption of the tidying fails them. */
    if (status == 0 && batch_run(&doubts, call, &self->cluster) < 0 &&
        call->failure == FAILURE_RAISED) {
        status = -1;
    }
    batch_free(&doubts);
    return status;
}

int writes_commit(Redis *self, Call *call, Write *writes, size_t count) {
    for (size_t done = 0, more; done < count; done += more) {
        more = count_independent(writes + done, count - done);
        if (commit_independent(self, call, writes + done, more) < 0) {
            return -1;
        }
    }
    return 0;
}
