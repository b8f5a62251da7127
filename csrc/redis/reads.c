/* Reads threads. A script gives a short chain at once. For a long one it gives only the range, as
 * frames take several times longer to pass through Lua than through a plain HMGET. */
#include "redis.h"

#include <openssl/evp.h>

/* A request may have only 3,999 words on ElastiCache Serverless. */
enum { FRAMES_PER_REQUEST = 3000 };

/* The script's reply. A range stands where the frames would, and its NUMBER is its last. */
enum { HEAD, ROW, NUMBER, FRAMES };
enum { RANGE_START = FRAMES };

/* What a segment has yet to be asked for. */
typedef enum { NOTHING, CHAIN_OR_RANGE, RANGE, CHAIN, BLOB } Need;

typedef struct {
    Segment *segment;
    Need need;
    int64_t range_start;
    int64_t range_end;
} Read;

static int take_chain(Redis *self, Call *call, const redisReply *reply, Read *read) {
    Segment *segment = read->segment;
    segment->found = reply->type != REDIS_REPLY_NIL;
    read->need = segment->found ? NOTHING : BLOB;
    if (!segment->found) {
        return 0;
    }
    Bytes head = reply_string(reply, HEAD);
    Row row;
    if (head.size != FRAME_CHECKSUM_SIZE || !reply_number(reply, NUMBER, &segment->first) ||
        !parse_row(reply_string(reply, ROW), clock_now_ms(self), &row) ||
        (segment->head = load_big_endian(head.data, FRAME_CHECKSUM_SIZE)) == 0) {
        return call_fail(call, FAILURE_CORRUPT, "thread '%.*s' has a damaged or missing field",
                         (int)segment->thread_id.size, segment->thread_id.data);
    }
    segment->lease_left_ms = row.lease_left_ms;
    if (reply->elements > RANGE_START && reply->element[RANGE_START]->type == REDIS_REPLY_INTEGER) {
        *read = (Read){segment, RANGE, reply->element[RANGE_START]->integer, segment->first};
        return read->range_start > 0 ? 0 : reply_fail(call, reply);
    }
    for (size_t i = FRAMES; i < reply->elements; i++) {
        if (segment_prepend(call, segment, reply_string(reply, i)) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Each request asks for the head, and then for frames from the newest back. */
static void ask_for_range(const Redis *self, Batch *batch, const Read *read) {
    Bytes thread_id = read->segment->thread_id;
    const Bucket *bucket = bucket_of(self, thread_id);
    for (int64_t number = read->range_end; number >= read->range_start && !batch->words.failed;
         number--) {
        if ((read->range_end - number) % FRAMES_PER_REQUEST == 0) {
            batch_begin(batch, (Request){.slot = bucket->slot});
            BATCH_ADD(batch, LITERAL("HMGET"));
            add_thread_key(self, batch, bucket, thread_id);
            BATCH_ADD(batch, LITERAL("head"));
        }
        batch_add_number(batch, number);
    }
}

/* Leaves to the script a thread that has changed since it gave the range, or that is damaged. */
static int take_range(Call *call, const Request **next, Read *read) {
    Segment *segment = read->segment;
    const redisReply *reply = NULL;
    bool is_sound = true, is_whole = false;
    for (int64_t number = read->range_end; number >= read->range_start; number--) {
        size_t index = (size_t)((read->range_end - number) % FRAMES_PER_REQUEST);
        if (index == 0) {
            reply = (*next)++->reply;
            Bytes head = reply_string(reply, 0);
            is_sound = is_sound && head.size == FRAME_CHECKSUM_SIZE &&
                       load_big_endian(head.data, FRAME_CHECKSUM_SIZE) == segment->head;
        }
        Bytes frame = reply_string(reply, 1 + index);
        is_sound = is_sound && frame.data != NULL;
        if (is_sound && !is_whole) {
            if (segment_prepend(call, segment, frame) < 0) {
                return -1;
            }
            segment->first = number;
            is_whole = frame_is_full(frame.data, frame.size);
        }
    }
    read->need = is_whole ? NOTHING : CHAIN;
    if (!is_whole) {
        segment_drop_frames(segment);
    }
    return 0;
}

/* What `text` stands for, in `room`. Or `text` itself, if it is not base64. */
static Bytes from_base64(Bytes text, unsigned char *room) {
    const char *padding = text.size == 0 ? NULL : memchr(text.data, '=', text.size);
    size_t padded = padding == NULL ? 0 : text.size - (size_t)(padding - text.data);
    size_t size = text.size / 4 * 3;
    if (text.size == 0 || text.size > INT_MAX || text.size % 4 != 0 || padded > 2 ||
        (padded == 2 && padding[1] != '=') ||
        EVP_DecodeBlock(room, (const unsigned char *)text.data, (int)text.size) != (int)size) {
        return text;
    }
    return (Bytes){(char *)room, size - padded};
}

/* The reply is nil, or [step, blob]. */
static int take_blob(Call *call, const redisReply *reply, Read *read) {
    Segment *segment = read->segment;
    segment->found = reply->type != REDIS_REPLY_NIL;
    segment->head = 0; /* Ours may have been deleted between two rounds. */
    segment->lease_left_ms = 0;
    read->need = NOTHING;
    if (!segment->found) {
        return 0;
    }
    if (!reply_number(reply, 0, &segment->first)) {
        return call_fail(call, FAILURE_CORRUPT, "thread '%.*s' has a step that is out of range",
                         (int)segment->thread_id.size, segment->thread_id.data);
    }
    Bytes text = reply_string(reply, 1);
    unsigned char *room = PyMem_RawMalloc(text.size);
    if (room == NULL) {
        return out_of_memory(call);
    }
    int status = segment_prepend(call, segment, from_base64(text, room));
    PyMem_RawFree(room);
    return status;
}

static void ask(const Redis *self, Batch *batch, const Read *read) {
    const Segment *segment = read->segment;
    if (read->need == RANGE) {
        ask_for_range(self, batch, read);
    } else if (read->need != NOTHING) {
        begin_script(self, batch, read->need == BLOB ? SCRIPT_READ_UPSTREAM : SCRIPT_READ,
                     segment->thread_id);
        batch_add_number(batch, segment->last);
    }
    if (read->need == CHAIN_OR_RANGE) {
        BATCH_ADD(batch, LITERAL("range"));
        if (segment->known != 0) {
            add_name(batch, segment->known);
        } else if (self->cluster.owners == NULL) {
            /* It saves a new thread a round trip. In a cluster it would involve a second node. */
            begin_upstream_probe(self, batch, segment->thread_id);
        }
    }
}

static int take(Redis *self, Call *call, const Request **next, Read *read) {
    if (read->need == NOTHING || read->need == RANGE) {
        return read->need == RANGE ? take_range(call, next, read) : 0;
    }
    const redisReply *reply = (*next)++->reply, *probe = NULL;
    /* The probe is the one plain command that can follow, as a first round has no range. */
    if (read->need == CHAIN_OR_RANGE && *next < self->batch.requests + self->batch.count &&
        (*next)->script == NULL) {
        probe = (*next)++->reply;
    }
    int status =
        read->need == BLOB ? take_blob(call, reply, read) : take_chain(self, call, reply, read);
    if (read->need == BLOB && probe != NULL && probe->type == REDIS_REPLY_INTEGER &&
        probe->integer == 0) {
        read->need = NOTHING;
    }
    return status;
}

/* 1 if it asked for anything, 0 if there was no need, or -1. */
static int run_round(Redis *self, Call *call, Read *reads, size_t count) {
    Batch *batch = &self->batch;
    if (!batch->is_under_way) {
        batch_clear(batch);
        for (size_t i = 0; i < count; i++) {
            ask(self, batch, &reads[i]);
        }
    }
    int status = batch_run(batch, call, &self->cluster);
    const Request *next = batch->requests;
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = take(self, call, &next, &reads[i]);
    }
    return status < 0 ? -1 : batch->count > 0;
}

int reads_run(Redis *self, Call *call, Segment *segments, size_t count) {
    Read *reads = PyMem_RawCalloc(count, sizeof(Read));
    if (reads == NULL) {
        return out_of_memory(call);
    }
    for (size_t i = 0; i < count; i++) {
        reads[i] =
            (Read){.segment = &segments[i], .need = segments[i].upstream ? BLOB : CHAIN_OR_RANGE};
    }
    int status;
    while ((status = run_round(self, call, reads, count)) > 0) {
    }
    PyMem_RawFree(reads);
    return status;
}
