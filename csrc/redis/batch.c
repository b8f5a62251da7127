#include "batch.h"

#include "reply.h"

/* Enough for a request that is moved, split, redirected and missing its script, in turn. */
enum { MAX_ROUNDS = 8 };

void batch_begin(Batch *batch, Request request) {
    if (batch->count == batch->capacity) {
        size_t capacity = 2 * batch->capacity + 4;
        Request *requests = PyMem_RawRealloc(batch->requests, capacity * sizeof(Request));
        if (requests == NULL) {
            batch->words.failed = true;
            return;
        }
        batch->requests = requests;
        batch->capacity = capacity;
    }
    batch->requests[batch->count++] = request;
}

void batch_add(Batch *batch, const Bytes *parts, size_t count) {
    if (batch->words.failed) {
        return;
    }
    Request *request = &batch->requests[batch->count - 1];
    if (request->word_count < Py_ARRAY_LENGTH(request->starts)) {
        request->starts[request->word_count] = batch->words.size;
    }
    text_add_word(&batch->words, parts, count);
    request->word_count++;
    request->end = batch->words.size;
}

void batch_add_number(Batch *batch, int64_t number) {
    Digits room;
    Bytes digits = decimal(&room, number);
    BATCH_ADD(batch, digits);
}

static void queue(const Batch *batch, const Request *request) {
    Link *link = &request->node->link;
    const Script *script = request->script;
    if (request->is_asking) {
        LINK_QUEUE(link, LITERAL("ASKING"));
    }
    link_begin(link, request->word_count - request->drops_second_key + (script == NULL ? 0 : 3));
    if (script != NULL) {
        Digits room;
        Bytes opening[] = {
            request->needs_source ? LITERAL("EVAL") : LITERAL("EVALSHA"),
            request->needs_source ? script->source : script->digest,
            decimal(&room, request->key_count - request->drops_second_key),
        };
        for (size_t i = 0; i < Py_ARRAY_LENGTH(opening); i++) {
            text_add_word(&link->unsent, &opening[i], 1);
        }
    }
    size_t from = request->starts[0];
    if (request->drops_second_key) {
        text_add(&link->unsent, (Bytes){batch->words.data + from, request->starts[1] - from});
        from = request->starts[2];
    }
    text_add(&link->unsent, (Bytes){batch->words.data + from, request->end - from});
}

static int queue_unanswered(Batch *batch, Call *call, Cluster *cluster) {
    for (Request *request = batch->requests; request < batch->requests + batch->count; request++) {
        if (request->reply != NULL) {
            continue;
        }
        if (request->node == NULL) {
            request->node = cluster_owner(cluster, request->slot);
        }
        if (cluster_connect(cluster, call, request->node) < 0) {
            return -1;
        }
        queue(batch, request);
    }
    batch->is_under_way = true;
    return 0;
}

static int flush_links(Call *call, Cluster *cluster) {
    for (Node *node = cluster->nodes; node != NULL; node = node->next) {
        if (node->link.owed > 0 && link_flush(&node->link, call) < 0) {
            return cluster_give_up(cluster, call, node);
        }
    }
    return 0;
}

static int receive_replies(Batch *batch, Call *call, Cluster *cluster) {
    for (Request *request = batch->requests; request < batch->requests + batch->count; request++) {
        for (int left = request->reply == NULL ? 1 + request->is_asking : 0; left > 0; left--) {
            freeReplyObject(request->reply); /* the answer to ASKING */
            if ((request->reply = link_reply(&request->node->link, call)) == NULL) {
                return cluster_give_up(cluster, call, request->node);
            }
        }
    }
    return 0;
}

/* For a request that got an error: 1 if it is now set up to be sent again, 0 if the error is its
 * answer, or -1. */
static int amend(Request *request, Call *call, Cluster *cluster) {
    const redisReply *error = request->reply;
    if (reply_has_code(error, "MOVED") || reply_has_code(error, "ASK")) {
        request->is_asking = reply_has_code(error, "ASK");
        request->node = cluster_follow(cluster, call, request->node, error);
        return request->node == NULL ? -1 : 1;
    }
    if (reply_has_code(error, "NOSCRIPT") && !request->needs_source) {
        request->needs_source = true;
        return 1;
    }
    if (reply_has_code(error, "TRYAGAIN") && request->flags & SECOND_KEY_OPTIONAL &&
        !request->drops_second_key) {
        request->drops_second_key = true;
        return 1;
    }
    if (reply_has_code(error, "TRYAGAIN") && request->flags & MAY_BE_POSTPONED) {
        return 0;
    }
    reply_fail(call, error);
    /* A new connection may reach the new primary, or log in with a new password. */
    bool is_unfit = reply_has_code(error, "READONLY") || reply_has_code(error, "MASTERDOWN") ||
                    reply_has_code(error, "CLUSTERDOWN");
    if (is_unfit || reply_has_code(error, "NOAUTH")) {
        request->node->link.turn += is_unfit;
        return cluster_give_up(cluster, call, request->node);
    }
    bool expected = (call->failure == FAILURE_PERMANENT && request->flags & MAY_BE_REFUSED) ||
                    (call->failure == FAILURE_CORRUPT && request->flags & MAY_BE_DAMAGED);
    return expected ? 0 : -1;
}

/* 1 if there are requests to send again, 0 if not, or -1. */
static int review_replies(Batch *batch, Call *call, Cluster *cluster) {
    int again = 0;
    Node *knows_better = NULL;
    for (Request *request = batch->requests; request < batch->requests + batch->count; request++) {
        if (request->reply->type != REDIS_REPLY_ERROR) {
            continue;
        }
        if (call_may_wait(call) < 0) {
            call->awaited = -1;
            return -1;
        }
        if (reply_has_code(request->reply, "MOVED")) {
            knows_better = request->node;
        }
        int amended = amend(request, call, cluster);
        if (amended < 0) {
            return -1;
        }
        if (amended) {
            freeReplyObject(request->reply);
            request->reply = NULL;
            again = 1;
        }
    }
    return knows_better != NULL && cluster_learn(cluster, call, knows_better) < 0 ? -1 : again;
}

int batch_run(Batch *batch, Call *call, Cluster *cluster) {
    if (batch->words.failed) {
        return out_of_memory(call);
    }
    int again = batch->count > 0;
    if (again && call_may_exchange(call) < 0) {
        return -1;
    }
    for (int round = 0; again > 0; round++) {
        if (round == MAX_ROUNDS) {
            return call_fail(call, FAILURE_TRANSIENT, "the cluster's nodes disagree about a slot");
        }
        bool answered = (batch->is_under_way || queue_unanswered(batch, call, cluster) == 0) &&
                        flush_links(call, cluster) == 0 &&
                        receive_replies(batch, call, cluster) == 0;
        again = answered ? review_replies(batch, call, cluster) : -1;
        batch->is_under_way &= again < 0 && call->failure == FAILURE_WOULD_WAIT;
    }
    if (batch->is_under_way) {
        call->is_under_way = true;
        return -1;
    }
    /* A reply that came later would be taken for the answer to something else. */
    for (Node *node = cluster->nodes; again < 0 && node != NULL; node = node->next) {
        if (node->link.owed > 0) {
            link_close(&node->link);
        }
    }
    return again;
}

void batch_clear(Batch *batch) {
    while (batch->count > 0) {
        freeReplyObject(batch->requests[--batch->count].reply);
    }
    text_clear(&batch->words);
    batch->is_under_way = false;
}

void batch_free(Batch *batch) {
    batch_clear(batch);
    text_free(&batch->words);
    PyMem_RawFree(batch->requests);
    *batch = (Batch){0};
}
