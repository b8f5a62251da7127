/* Runs any commands and scripts in one batch. yaab/_native_redis.pyi describes the requests. */
#include "redis.h"

enum { DIGEST, SOURCE, KEY_COUNT, FLAGS, SLOT }; /* what a request starts with */
enum { MAX_REPLY_DEPTH = 8 };

static int add_request(Batch *batch, Call *call, const Value *request, Script *script) {
    const Value *how = value_at(request, 0), *slot = value_at(how, SLOT);
    *script = (Script){value_at(how, DIGEST)->bytes, value_at(how, SOURCE)->bytes};
    bool is_script = script->digest.data != NULL;
    Bytes first_key = value_at(request, is_script ? 1 : 2)->bytes;
    int64_t flags = value_at(how, FLAGS)->number;
    /* A key can be left out only if a word follows it. */
    size_t fewest_items = flags & SECOND_KEY_OPTIONAL ? 4 : 2;
    if (request->count < fewest_items ||
        (slot->kind == VALUE_NUMBER ? (uint64_t)slot->number > NO_SLOT : !first_key.data)) {
        return call_refuse_request(call);
    }
    batch_begin(batch,
                (Request){
                    .script = is_script ? script : NULL,
                    .key_count = (int)value_at(how, KEY_COUNT)->number,
                    .slot = slot->kind == VALUE_NUMBER ? (int)slot->number : slot_of(first_key),
                    .flags = (unsigned)flags,
                });
    for (const Value *word = request->items + 1; word < request->items + request->count; word++) {
        if (word->kind == VALUE_NUMBER) {
            batch_add_number(batch, word->number);
        } else {
            batch_add(batch, &word->bytes, 1);
        }
    }
    return 0;
}

static int take_reply(Call *call, const redisReply *reply, Pile *results, int depth) {
    if (reply->type == REDIS_REPLY_INTEGER) {
        return results_add(call, results, (Value){VALUE_NUMBER, .number = reply->integer});
    }
    if (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS) {
        return results_add(call, results, (Value){VALUE_BYTES, .bytes = {reply->str, reply->len}});
    }
    if (reply->type != REDIS_REPLY_ARRAY) { /* nil, or an error that the request allows for */
        return results_add(call, results, (Value){VALUE_NULL});
    }
    int status = depth == MAX_REPLY_DEPTH
                     ? reply_fail(call, reply)
                     : results_add(call, results, (Value){VALUE_TUPLE, .count = reply->elements});
    for (size_t i = 0; status == 0 && i < reply->elements; i++) {
        status = take_reply(call, reply->element[i], results, depth + 1);
    }
    return status;
}

/* Adds a tuple that has an item for each node: one of its slots, or None if it has none. */
static int take_nodes(const Cluster *cluster, Call *call, Pile *results) {
    Value nodes = {.kind = VALUE_TUPLE};
    for (const Node *node = cluster->nodes; node != NULL; node = node->next) {
        nodes.count++;
    }
    int status = results_add(call, results, nodes);
    for (const Node *node = cluster->nodes; status == 0 && node != NULL; node = node->next) {
        int slot = 0;
        while (slot < SLOT_COUNT && cluster_owner(cluster, slot) != node) {
            slot++;
        }
        Value found = {slot < SLOT_COUNT ? VALUE_NUMBER : VALUE_NULL, .number = slot};
        status = results_add(call, results, found);
    }
    return status;
}

static bool asks_the_time(const Value *request) {
    return is_word(request, "clock") || is_word(request, "clock_us");
}

static int take_results(Redis *self, Call *call, const Value *requests, size_t next,
                        Pile *results) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < requests->count; i++) {
        if (asks_the_time(&requests->items[i])) {
            int64_t now =
                is_word(&requests->items[i], "clock") ? clock_now_ms(self) : clock_now_us(self);
            status = results_add(call, results, (Value){VALUE_NUMBER, .number = now});
        } else if (is_word(&requests->items[i], "nodes")) {
            status = take_nodes(&self->cluster, call, results);
        } else {
            status = take_reply(call, self->batch.requests[next++].reply, results, 0);
        }
    }
    return status;
}

int messages_take(Cluster *cluster, Call *call, Pile *results) {
    Link *link = &cluster->home->link;
    if (link->descriptor < 0) {
        return call_fail(call, FAILURE_TRANSIENT, "the connection was lost");
    }
    int status = results_add(call, results, (Value){VALUE_NUMBER, .number = link->descriptor});
    redisReply *message;
    while (status == 0 && (status = link_unasked(link, call, &message)) == 0 && message != NULL) {
        status = take_reply(call, message, results, 0);
        freeReplyObject(message);
    }
    return status < 0 ? cluster_give_up(cluster, call, cluster->home) : 0;
}

int requests_run(Redis *self, Call *call, const Value *requests, Pile *results) {
    Script *scripts = PyMem_RawCalloc(requests->count, sizeof(Script));
    if (scripts == NULL) {
        return out_of_memory(call);
    }
    int64_t asked_us = 0;
    for (size_t i = 0; asked_us == 0 && i < requests->count; i++) {
        asked_us = asks_the_time(&requests->items[i]) ? clock_ask(self) : 0;
    }
    int status = 0;
    for (size_t i = 0; status == 0 && i < requests->count; i++) {
        const Value *request = &requests->items[i];
        if (!asks_the_time(request) && !is_word(request, "nodes")) {
            status = add_request(&self->batch, call, request, &scripts[i]);
        }
    }
    if (status == 0 && (status = batch_run(&self->batch, call, &self->cluster)) == 0) {
        if (asked_us != 0) {
            clock_take(self, asked_us, self->batch.requests[0].reply);
        }
        status = take_results(self, call, requests, asked_us != 0, results);
    }
    batch_clear(&self->batch);
    PyMem_RawFree(scripts);
    return status;
}
