/* Finds upstream's keys, which are in no index, by scanning every node. */
#include "redis.h"

static void add_pattern(Batch *batch, Bytes prefix) {
    Text pattern = {0};
    for (size_t i = 0; i < prefix.size; i++) {
        text_add(&pattern, LITERAL("\\"));
        text_add(&pattern, (Bytes){prefix.data + i, 1});
    }
    if (pattern.failed) {
        batch->words.failed = true;
    } else {
        BATCH_ADD(batch, {pattern.data, pattern.size}, LITERAL("*"));
    }
    text_free(&pattern);
}

static int take_keys(const Redis *self, Call *call, const redisReply *keys, Listing *listing) {
    size_t skipped = self->upstream_prefix.size;
    for (size_t i = 0; i < reply_length(keys); i++) {
        Bytes key = reply_string(keys, i);
        if (key.data != NULL && key.size >= skipped) {
            ThreadRow row = {.thread_id = {key.data + skipped, key.size - skipped}};
            if (listing_append(call, listing, &row) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

static int scan_owner_of(Redis *self, Call *call, int slot, Listing *listing) {
    Batch *batch = &self->batch;
    /* A cursor takes all 64 bits, so it stays text. */
    char cursor[sizeof(Digits) + 1] = "0";
    do {
        batch_clear(batch);
        batch_begin(batch, (Request){.slot = slot});
        BATCH_ADD(batch, LITERAL("SCAN"));
        BATCH_ADD(batch, bytes_of(cursor));
        BATCH_ADD(batch, LITERAL("COUNT"));
        BATCH_ADD(batch, LITERAL("1000"));
        BATCH_ADD(batch, LITERAL("MATCH"));
        add_pattern(batch, self->upstream_prefix);
        if (batch_run(batch, call, &self->cluster) < 0) {
            return -1;
        }
        const redisReply *reply = batch->requests[0].reply;
        Bytes next = reply_string(reply, 0);
        if (reply_length(reply) != 2 || next.data == NULL || next.size >= sizeof cursor) {
            return reply_fail(call, reply);
        }
        memcpy(cursor, next.data, next.size);
        cursor[next.size] = '\0';
        if (take_keys(self, call, reply->element[1], listing) < 0) {
            return -1;
        }
    } while (strcmp(cursor, "0") != 0);
    return 0;
}

/* SCAN is never redirected. Asking for every bucket is, and that brings the map of the slots. */
static int learn_nodes(Redis *self, Call *call) {
    for (const Bucket *bucket = self->buckets; bucket < self->buckets + BUCKET_COUNT; bucket++) {
        batch_begin(&self->batch, (Request){.slot = bucket->slot});
        BATCH_ADD(&self->batch, LITERAL("EXISTS"));
        add_index_key(self, &self->batch, bucket);
    }
    return batch_run(&self->batch, call, &self->cluster);
}

int scan_upstream(Redis *self, Call *call, Listing *listing) {
    int status = learn_nodes(self, call);
    for (const Node *node = self->cluster.nodes; status == 0 && node != NULL; node = node->next) {
        int slot = 0;
        while (slot < SLOT_COUNT && cluster_owner(&self->cluster, slot) != node) {
            slot++;
        }
        status = slot < SLOT_COUNT ? scan_owner_of(self, call, slot, listing) : 0;
    }
    return status;
}
