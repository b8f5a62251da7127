/* Where things are kept. */
#include "redis.h"

/* Each bucket takes the first number that hashes into its own share of the slots, so that the
 * nodes of a cluster get equal loads. */
void choose_buckets(Bucket *buckets) {
    for (int number = 0, left = BUCKET_COUNT; left > 0; number++) {
        Digits room;
        int slot = slot_of(decimal(&room, number));
        Bucket *bucket = &buckets[slot / (SLOT_COUNT / BUCKET_COUNT)];
        if (bucket->tag[0] == '\0') {
            PyOS_snprintf(bucket->tag, sizeof bucket->tag, "{%d}", number);
            bucket->slot = slot;
            left--;
        }
    }
}

/* FNV-1a, with its better half folded into the low bits. */
uint32_t hash_thread_id(Bytes thread_id) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < thread_id.size; i++) {
        hash = (hash ^ (unsigned char)thread_id.data[i]) * 16777619U;
    }
    return hash ^ hash >> 16;
}

const Bucket *bucket_of(const Redis *self, Bytes thread_id) {
    return &self->buckets[hash_thread_id(thread_id) % BUCKET_COUNT];
}

void add_thread_key(const Redis *self, Batch *batch, const Bucket *bucket, Bytes thread_id) {
    BATCH_ADD(batch, self->prefix, bytes_of(bucket->tag), LITERAL("thread:"), thread_id);
}

static void add_index_key(const Redis *self, Batch *batch, const Bucket *bucket) {
    BATCH_ADD(batch, self->prefix, bytes_of(bucket->tag), LITERAL("index"));
}

static void begin_upstream(const Redis *self, Batch *batch, const Script *script, Bytes thread_id) {
    Text key = {0};
    text_add(&key, self->upstream_prefix);
    text_add(&key, thread_id);
    if (key.failed) {
        batch->words.failed = true;
    } else {
        Bytes whole = {key.data, key.size};
        batch_begin(batch, (Request){.script = script, .key_count = 1, .slot = slot_of(whole)});
        if (script == NULL) {
            BATCH_ADD(batch, LITERAL("EXISTS"));
        }
        BATCH_ADD(batch, whole);
    }
    text_free(&key);
}

void begin_upstream_probe(const Redis *self, Batch *batch, Bytes thread_id) {
    begin_upstream(self, batch, NULL, thread_id);
}

void begin_first_append(const Redis *self, Batch *batch, Bytes thread_id) {
    const Bucket *bucket = bucket_of(self, thread_id);
    batch_begin(batch, (Request){.script = &self->scripts[SCRIPT_APPEND],
                                 .key_count = 3,
                                 .slot = bucket->slot,
                                 .flags = MAY_BE_REFUSED | MAY_BE_POSTPONED});
    add_thread_key(self, batch, bucket, thread_id);
    add_index_key(self, batch, bucket);
    BATCH_ADD(batch, self->upstream_prefix, thread_id);
}

void begin_script(const Redis *self, Batch *batch, ScriptName name, Bytes thread_id) {
    const Script *script = &self->scripts[name];
    if (name == SCRIPT_READ_UPSTREAM) {
        begin_upstream(self, batch, script, thread_id);
        return;
    }
    const Bucket *bucket = bucket_of(self, thread_id);
    bool may_index = name == SCRIPT_APPEND;
    bool indexes = may_index || name == SCRIPT_UNLIST;
    batch_begin(batch, (Request){.script = script,
                                 .key_count = indexes ? 2 : 1,
                                 .slot = bucket->slot,
                                 .flags = may_index ? SECOND_KEY_OPTIONAL | MAY_BE_POSTPONED : 0});
    add_thread_key(self, batch, bucket, thread_id);
    if (indexes) {
        add_index_key(self, batch, bucket);
    }
}
