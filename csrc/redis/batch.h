/* Requests that travel together, each to the node that holds its slot.
 *
 * A request may be sent again, so each must be safe to repeat, and after a redirect they may run
 * in any order. As with a Text, a failed allocation is reported when the batch is run. */
#ifndef YAAB_REDIS_BATCH_H
#define YAAB_REDIS_BATCH_H

#include "cluster.h"

typedef struct {
    Bytes digest;
    Bytes source;
} Script;

/* yaab/_storage/backends/redis/requests.py has these numbers too. */
typedef enum {
    /* The second key is left out while a slot migration keeps it apart from the first. */
    SECOND_KEY_OPTIONAL = 1,
    /* These take an error as the reply: a permanent one, and one that means corruption. */
    MAY_BE_REFUSED = 2,
    MAY_BE_DAMAGED = 4,
    /* This takes as the reply that the slot is being migrated, and the request has to wait. */
    MAY_BE_POSTPONED = 8,
} RequestFlag;

typedef struct {
    const Script *script; /* NULL for a plain command */
    int key_count;        /* how many of a script's first words are keys */
    int slot;
    unsigned flags;
    /* The batch sets the rest, and owns the reply. */
    redisReply *reply;
    size_t word_count;
    size_t starts[3]; /* of the first words, in the batch's text */
    size_t end;
    Node *node;
    bool is_asking;
    bool needs_source;
    bool drops_second_key;
} Request;

/* All zeros is an empty batch. */
typedef struct {
    Request *requests;
    size_t count;
    size_t capacity;
    Text words;
    bool is_under_way; /* a nonblocking call has left it; run it again as it is */
} Batch;

void batch_begin(Batch *batch, Request request);

/* Adds a word, joined from `parts`, to the latest request. */
void batch_add(Batch *batch, const Bytes *parts, size_t count);
#define BATCH_ADD(batch, ...) batch_add(batch, BYTES_LIST(__VA_ARGS__))
void batch_add_number(Batch *batch, int64_t number);

/* On success, every request has its reply. */
int batch_run(Batch *batch, Call *call, Cluster *cluster);

void batch_clear(Batch *batch);
void batch_free(Batch *batch);

#endif
