/* The Redis backend's state, and what its operations share. docs/redis.md describes the keys, and
 * yaab/graph/savers/redis_scripts.py what each script takes and returns. */
#ifndef YAAB_REDIS_H
#define YAAB_REDIS_H

#include "batch.h"
#include "reply.h"

/* A thread shares a slot with the index of its bucket, so that one script can change both. This
 * number, and how a thread's bucket is picked, are part of the stored format. */
enum { BUCKET_COUNT = 64 };

typedef enum {
    SCRIPT_APPEND,
    SCRIPT_READ,
    SCRIPT_TRIM,
    SCRIPT_ERASE,
    SCRIPT_UNLIST,
    SCRIPT_READ_UPSTREAM,
    SCRIPT_ERASE_UPSTREAM,
    SCRIPT_COUNT,
} ScriptName;

typedef struct {
    char tag[8];
    int slot;
} Bucket;

typedef struct {
    int64_t offset_us; /* from our steady clock to the server's time */
    int64_t good_until_us;
    uint64_t connections_made;
} ServerClock;

/* The settings, prefixes and scripts point into the arguments of open_store. */
typedef struct {
    Settings settings;
    Bytes prefix;
    Bytes upstream_prefix;
    long long ttl_ms; /* 0 for none */
    Script scripts[SCRIPT_COUNT];
    Bucket buckets[BUCKET_COUNT];
    Cluster cluster;
    ServerClock clock;
    pid_t pid;
    Batch batch; /* empty between calls, unless it is under way */
} Redis;

/* keys.c */
void choose_buckets(Bucket *buckets);
uint32_t hash_thread_id(Bytes thread_id);
const Bucket *bucket_of(const Redis *self, Bytes thread_id);
void add_thread_key(const Redis *self, Batch *batch, const Bucket *bucket, Bytes thread_id);
void add_index_key(const Redis *self, Batch *batch, const Bucket *bucket);
/* Begins a request that asks whether upstream has a key for the thread. */
void begin_upstream_probe(const Redis *self, Batch *batch, Bytes thread_id);
/* Begins a request for a script, with the keys that it takes. */
void begin_script(const Redis *self, Batch *batch, ScriptName name, Bytes thread_id);

/* row.c: a thread's `row` field holds its step, its times and its owner. */
void add_row(Batch *batch, const Write *write, int64_t now_ms);
/* Fills in what the field holds. False, with `row` as it was, if the field is damaged. */
bool parse_row(Bytes field, int64_t now_ms, ThreadRow *row);

/* clock.c */
int clock_sync(Redis *self, Call *call);
/* The server's time since the epoch, as last synced. */
int64_t clock_now_ms(const Redis *self);

/* index.c */
int index_list(Redis *self, Call *call, Listing *listing);
/* Adds a request that removes an entry of the index, unless its thread bears it out. */
void index_doubt(const Redis *self, Batch *doubts, Bytes entry);
/* Runs and frees those requests. It fails only if it was interrupted. */
int index_tidy(Redis *self, Call *call, Batch *doubts);

/* scan.c: lists the rest of each key that starts as upstream's do, in no order, perhaps twice. */
int scan_upstream(Redis *self, Call *call, Listing *listing);

/* reads.c */
int reads_run(Redis *self, Call *call, Segment *segments, size_t count);

/* threads.c */
int threads_commit(Redis *self, Call *call, Write *writes, size_t count);
int threads_trim(Redis *self, Call *call, Trim *trim);
int threads_erase(Redis *self, Call *call, Erasure *erasure);

#endif
