/* The server's time, so that hosts whose clocks differ agree on leases. ElastiCache Serverless
 * allows no TIME in a script, so we sample it, and count on from there with a steady clock. */
#include "redis.h"

enum { GOOD_FOR_MS = 60000, SLOW_SAMPLE_MS = 100, SLOW_GOOD_FOR_MS = 1000 };

static int64_t time_in(const redisReply *reply) {
    int64_t seconds, microseconds;
    if (reply_number(reply, 0, &seconds) && reply_number(reply, 1, &microseconds)) {
        return (int64_t)(uint32_t)seconds * 1000000 + (uint32_t)microseconds;
    }
    return read_clock_us(CLOCK_REALTIME); /* This user may not ask. */
}

int64_t clock_ask(Redis *self) {
    int64_t now = steady_us();
    if (self->clock.connections_made == self->cluster.connections_made &&
        now < self->clock.good_until_us) {
        return 0;
    }
    batch_begin(&self->batch, (Request){.slot = NO_SLOT, .flags = MAY_BE_REFUSED});
    BATCH_ADD(&self->batch, LITERAL("TIME"));
    return now;
}

void clock_take(Redis *self, int64_t asked_us, const redisReply *reply) {
    int64_t took = steady_us() - asked_us;
    int64_t good_for_ms = took / 1000 < SLOW_SAMPLE_MS ? GOOD_FOR_MS : SLOW_GOOD_FOR_MS;
    self->clock = (ServerClock){
        .offset_us = time_in(reply) - (asked_us + took / 2),
        .good_until_us = asked_us + took + good_for_ms * 1000,
        .connections_made = self->cluster.connections_made,
    };
}

int clock_sync(Redis *self, Call *call) {
    int64_t asked_us = clock_ask(self);
    if (asked_us == 0) {
        return 0;
    }
    if (call_may_wait(call) < 0 || batch_run(&self->batch, call, &self->cluster) < 0) {
        return -1;
    }
    clock_take(self, asked_us, self->batch.requests[0].reply);
    batch_clear(&self->batch);
    return 0;
}

int64_t clock_now_us(const Redis *self) { return steady_us() + self->clock.offset_us; }

int64_t clock_now_ms(const Redis *self) { return clock_now_us(self) / 1000; }
