/* The Redis backend's state, and what its operations share. docs/redis.md describes the keys, and
 * each script in yaab/_storage/backends/redis/scripts says what it takes and returns. */
#ifndef YAAB_REDIS_H
#define YAAB_REDIS_H

#include "batch.h"
#include "reply.h"

/* A thread shares a slot with the index of its bucket, so that one script can change both. This
 * number, and how a thread's bucket is picked, are part of the stored format. */
enum { BUCKET_COUNT = 64 };

/* The scripts that commits and reads run, in the order in which open_connector takes them. */
typedef enum {
    SCRIPT_APPEND,
    SCRIPT_UNLIST,
    SCRIPT_READ,
    SCRIPT_READ_UPSTREAM,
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

/* The settings, prefixes and scripts point into the arguments of open_connector. */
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
/* Begins a request that asks whether upstream has a key for the thread. */
void begin_upstream_probe(const Redis *self, Batch *batch, Bytes thread_id);
/* Begins an append that is also given upstream's key for the thread. */
void begin_first_append(const Redis *self, Batch *batch, Bytes thread_id);
/* Begins a request for a script, with the keys that it takes. */
void begin_script(const Redis *self, Batch *batch, ScriptName name, Bytes thread_id);

/* row.c: a thread's `row` field holds its step, its times and its owner. */
void add_row(Batch *batch, const Write *write, int64_t now_ms);
typedef struct {
    int64_t step;
    int64_t written_ms; /* since the epoch */
    int64_t lease_left_ms;
    Bytes owner; /* points into the field */
} Row;
/* False if the field is damaged. */
bool parse_row(Bytes field, int64_t now_ms, Row *row);

/* clock.c */
int clock_sync(Redis *self, Call *call);
/* The two halves of that, for a batch that has other requests too. The first adds a request if a
 * sample is due, and returns when it did so, or 0. The second takes that time and the reply. */
int64_t clock_ask(Redis *self);
void clock_take(Redis *self, int64_t asked_us, const redisReply *reply);
/* The server's time since the epoch, as last synced. */
int64_t clock_now_us(const Redis *self);
int64_t clock_now_ms(const Redis *self);

/* run.c */
int requests_run(Redis *self, Call *call, const Value *requests, Pile *results);
/* The request "heard". It neither waits nor connects. */
int messages_take(Cluster *cluster, Call *call, Pile *results);

/* reads.c */
int reads_run(Redis *self, Call *call, Segment *segments, size_t count);

/* commit.c */
void add_name(Batch *batch, uint64_t name);
int writes_commit(Redis *self, Call *call, Write *writes, size_t count);

#endif
