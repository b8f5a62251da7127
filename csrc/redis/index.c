/* Lists threads by merging the buckets' indexes.
 *
 * An index is a sorted set with two entries for each thread: "*" and its status, each followed by
 * NUL and its id. It lacks no thread, but may name one that has expired, so the thread has the
 * last word. */
#include "redis.h"

/* How many entries each bucket is asked for, beyond twice its even share of the page. */
enum { SPARE_ENTRIES = 6, MAX_STRIDE = 2048 };

typedef struct {
    Listing *listing;
    Bytes label;     /* what the wanted entries start with, before the NUL */
    Text from;       /* the lower bound of the next round, as ZRANGEBYLEX takes it */
    int64_t missing; /* rows that the page still has room for */
    size_t stride;   /* how many entries a round looks at */
    bool exhausted;
    Batch ranges;
    Batch doubts;
    Bytes *entries; /* sorted; they point into the replies of `ranges` */
    size_t entry_count;
} Merge;

static Bytes thread_id_in(Bytes entry) {
    const char *nul = memchr(entry.data, '\0', entry.size);
    size_t skipped = nul == NULL ? entry.size : (size_t)(nul - entry.data) + 1;
    return (Bytes){entry.data + skipped, entry.size - skipped};
}

void index_doubt(const Redis *self, Batch *doubts, Bytes entry) {
    if (entry.data != NULL) {
        begin_script(self, doubts, SCRIPT_UNLIST, thread_id_in(entry));
        BATCH_ADD(doubts, entry);
    }
}

int index_tidy(Redis *self, Call *call, Batch *doubts) {
    int status = batch_run(doubts, call, &self->cluster);
    batch_free(doubts);
    return status < 0 && call->failure == FAILURE_RAISED ? -1 : 0;
}

static void start_after(Merge *merge, Bytes thread_id) {
    text_clear(&merge->from);
    text_add(&merge->from, thread_id.data == NULL ? LITERAL("[") : LITERAL("("));
    text_add(&merge->from, merge->label);
    text_add(&merge->from, LITERAL("\0"));
    text_add(&merge->from, thread_id);
}

static int fetch_ranges(Redis *self, Call *call, Merge *merge, size_t each) {
    if (merge->from.failed) {
        return out_of_memory(call);
    }
    Batch *batch = &merge->ranges;
    Digits room;
    Bytes count = decimal(&room, (int64_t)each);
    batch_clear(batch);
    for (const Bucket *bucket = self->buckets; bucket < self->buckets + BUCKET_COUNT; bucket++) {
        batch_begin(batch, (Request){.slot = bucket->slot});
        BATCH_ADD(batch, LITERAL("ZRANGEBYLEX"));
        add_index_key(self, batch, bucket);
        BATCH_ADD(batch, {merge->from.data, merge->from.size});
        BATCH_ADD(batch, LITERAL("("), merge->label, LITERAL("\1"));
        BATCH_ADD(batch, LITERAL("LIMIT"));
        BATCH_ADD(batch, LITERAL("0"));
        BATCH_ADD(batch, count);
    }
    return batch_run(batch, call, &self->cluster);
}

static int compare_entries(const void *left, const void *right) {
    return compare_bytes(*(const Bytes *)left, *(const Bytes *)right);
}

/* Keeps the entries up to the first point beyond which some bucket may have more than it sent. */
static int merge_ranges(Call *call, Merge *merge, size_t each) {
    Bytes horizon = {0};
    size_t count = 0;
    for (size_t i = 0; i < merge->ranges.count; i++) {
        const redisReply *range = merge->ranges.requests[i].reply;
        for (size_t j = 0; j < Py_MIN(reply_length(range), each); j++) {
            Bytes entry = merge->entries[count++] = reply_string(range, j);
            if (entry.data == NULL) {
                return reply_fail(call, range);
            }
            if (j == each - 1 && (horizon.data == NULL || compare_bytes(entry, horizon) < 0)) {
                horizon = entry;
            }
        }
    }
    qsort(merge->entries, count, sizeof(Bytes), compare_entries);
    while (horizon.data != NULL && compare_bytes(merge->entries[count - 1], horizon) > 0) {
        count--;
    }
    merge->exhausted = horizon.data == NULL && count <= merge->stride;
    merge->entry_count = Py_MIN(count, merge->stride);
    return 0;
}

static int take_rows(Redis *self, Call *call, Merge *merge) {
    Batch *batch = &self->batch;
    batch_clear(batch);
    for (size_t i = 0; i < merge->entry_count; i++) {
        Bytes thread_id = thread_id_in(merge->entries[i]);
        const Bucket *bucket = bucket_of(self, thread_id);
        batch_begin(batch, (Request){.slot = bucket->slot, .flags = MAY_BE_DAMAGED});
        BATCH_ADD(batch, LITERAL("HMGET"));
        add_thread_key(self, batch, bucket, thread_id);
        BATCH_ADD(batch, LITERAL("status"));
        BATCH_ADD(batch, LITERAL("row"));
    }
    int status = batch_run(batch, call, &self->cluster);
    int64_t now_ms = clock_now_ms(self);
    Bytes wanted = merge->listing->status;
    for (size_t i = 0; status == 0 && i < merge->entry_count && merge->missing > 0; i++) {
        const redisReply *fields = batch->requests[i].reply;
        ThreadRow row = {thread_id_in(merge->entries[i]), .status = reply_string(fields, 0)};
        /* A damaged row is listed with zeros, so that one thread cannot hide all the others. */
        bool has_row = parse_row(reply_string(fields, 1), now_ms, &row);
        if (row.status.data == NULL ? has_row && wanted.data == NULL
                                    : wanted.data == NULL || !compare_bytes(row.status, wanted)) {
            status = listing_append(call, merge->listing, &row);
            merge->missing--;
        } else {
            index_doubt(self, &merge->doubts, merge->entries[i]);
        }
        start_after(merge, row.thread_id);
    }
    return status;
}

static size_t share_of(size_t stride) { return stride * 2 / BUCKET_COUNT + SPARE_ENTRIES; }

int index_list(Redis *self, Call *call, Listing *listing) {
    Merge merge = {
        .listing = listing,
        .label = listing->status.data == NULL ? LITERAL("*") : listing->status,
        .missing = listing->limit < 0 ? INT64_MAX : listing->limit,
    };
    merge.entries = PyMem_RawCalloc(BUCKET_COUNT * share_of(MAX_STRIDE), sizeof(Bytes));
    int status = merge.entries == NULL ? out_of_memory(call) : 0;
    start_after(&merge, listing->after);
    while (status == 0 && merge.missing > 0 && !merge.exhausted) {
        /* It grows, so that a long run of expired threads takes few rounds. */
        merge.stride = (size_t)Py_MIN(Py_MAX(merge.missing, 2 * (int64_t)merge.stride), MAX_STRIDE);
        size_t each = share_of(merge.stride);
        if (fetch_ranges(self, call, &merge, each) < 0 || merge_ranges(call, &merge, each) < 0 ||
            take_rows(self, call, &merge) < 0 || index_tidy(self, call, &merge.doubts) < 0) {
            status = -1;
        }
    }
    PyMem_RawFree(merge.entries);
    text_free(&merge.from);
    batch_free(&merge.ranges);
    batch_free(&merge.doubts);
    return status;
}
