#include "threads.h"

#include <time.h>

enum { SEQUENCE_BITS = 32 };

typedef struct {
    int64_t id; /* 0 if the thread is unknown */
    int64_t sequence;
    uint64_t head;
    int64_t lease_until;
    bool has_status; /* the one that it was looked up with */
} Thread;

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Binding cannot fail here: the indexes exist, nothing is copied, and frames have a size limit. */
static void bind_text(sqlite3_stmt *statement, int index, Bytes text) {
    sqlite3_bind_text64(statement, index, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
}

static int64_t record_key(int64_t id, int64_t sequence) {
    return (int64_t)((uint64_t)id << SEQUENCE_BITS | (uint64_t)Py_MIN(sequence, UINT32_MAX));
}

static sqlite3_stmt *bind_records(Sqlite *self, Statement which, int64_t id, int64_t last) {
    sqlite3_stmt *statement = self->statements[which];
    sqlite3_bind_int64(statement, 1, record_key(id, 0));
    sqlite3_bind_int64(statement, 2, record_key(id, Py_MAX(last, 0)));
    return statement;
}

static int find_thread(Sqlite *self, Call *call, Bytes thread_id, Bytes status, Thread *thread) {
    sqlite3_stmt *statement = self->statements[FIND_THREAD];
    bind_text(statement, 1, thread_id);
    bind_text(statement, 2, status);
    int code = sqlite3_step(statement);
    *thread = (Thread){0};
    if (code == SQLITE_ROW) {
        *thread = (Thread){
            .id = sqlite3_column_int64(statement, 0),
            .sequence = (uint32_t)sqlite3_column_int64(statement, 1),
            .head = (uint64_t)sqlite3_column_int64(statement, 2),
            .lease_until = sqlite3_column_int64(statement, 3),
            .has_status = sqlite3_column_int(statement, 4) != 0,
        };
    }
    return finish(self, call, statement, code);
}

static int write_head(Sqlite *self, Call *call, Thread *thread, const Write *write, int64_t now) {
    Statement which = thread->id == 0      ? ADD_THREAD
                      : thread->has_status ? MOVE_HEAD
                                           : MOVE_HEAD_AND_STATUS;
    sqlite3_stmt *statement = self->statements[which];
    if (which == ADD_THREAD) {
        bind_text(statement, 1, write->thread_id);
    } else {
        sqlite3_bind_int64(statement, 1, thread->id);
    }
    sqlite3_bind_int64(statement, 2, thread->sequence + (int64_t)write->frame_count);
    sqlite3_bind_int64(statement, 3, (int64_t)write->head);
    sqlite3_bind_int64(statement, 4, write->step);
    sqlite3_bind_int64(statement, 5, now);
    sqlite3_bind_int64(statement, 6, now + write->lease_ms);
    bind_text(statement, 7, write->owner);
    if (which != MOVE_HEAD) {
        bind_text(statement, 8, write->status);
    }
    if (execute(self, call, which) < 0) {
        return -1;
    }
    if (which == ADD_THREAD) {
        thread->id = sqlite3_last_insert_rowid(self->db);
    }
    return 0;
}

static int apply_write(Sqlite *self, Call *call, Write *write, int64_t now) {
    Thread thread;
    if (find_thread(self, call, write->thread_id, write->status, &thread) < 0) {
        return -1;
    }
    write->accepted = thread.head == write->parent || thread.head == write->head;
    if (thread.head != write->parent) {
        return 0;
    }
    int status = write_head(self, call, &thread, write, now);
    sqlite3_stmt *statement = self->statements[ADD_RECORD];
    for (size_t i = 0; status == 0 && i < write->frame_count; i++) {
        sqlite3_bind_int64(statement, 1, record_key(thread.id, ++thread.sequence));
        sqlite3_bind_blob64(statement, 2, write->frames[i].data, write->frames[i].size,
                            SQLITE_STATIC);
        status = execute(self, call, ADD_RECORD);
    }
    return status;
}

int sqlite_commit(void *state, Call *call, Write *writes, size_t count) {
    int status = begin(state, call, BEGIN_WRITE);
    int64_t now = now_ms();
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = apply_write(state, call, &writes[i], now);
    }
    return end(state, call, BEGIN_WRITE, status);
}

/* Takes (number, frame) rows up to the first full frame. */
static int collect_frames(Sqlite *self, Call *call, sqlite3_stmt *statement, Segment *segment) {
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        segment->first = sqlite3_column_int64(statement, 0);
        Bytes frame = {0};
        if (column_bytes(self, call, statement, 1, &frame) < 0 ||
            segment_prepend(call, segment, frame) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
        segment->found = true;
        if (frame_is_full(frame.data, frame.size)) {
            break;
        }
    }
    return finish(self, call, statement, code);
}

static int check_is_unknown(Sqlite *self, Call *call, Bytes thread_id) {
    sqlite3_stmt *statement = self->statements[FIND_BY_STATUS];
    bind_text(statement, 1, thread_id);
    int code = sqlite3_step(statement);
    if (finish(self, call, statement, code) < 0) {
        return -1;
    }
    if (code == SQLITE_ROW) {
        return call_fail(call, FAILURE_CORRUPT,
                         "the index of threads is damaged; run REINDEX on the file");
    }
    return 0;
}

static int read_segment(Sqlite *self, Call *call, Segment *segment) {
    Thread thread;
    if (find_thread(self, call, segment->thread_id, (Bytes){0}, &thread) < 0 ||
        (thread.id == 0 && check_is_unknown(self, call, segment->thread_id) < 0)) {
        return -1;
    }
    if (thread.id != 0 && !segment->upstream) {
        segment->found = true;
        segment->head = thread.head;
        segment->lease_left_ms = Py_MAX(thread.lease_until, 0) - now_ms();
        sqlite3_stmt *statement = bind_records(self, READ_RECORDS, thread.id, segment->last);
        int status = collect_frames(self, call, statement, segment);
        segment->first = (uint32_t)segment->first;
        return status;
    }
    int exists = has_upstream_table(self, call);
    if (exists <= 0) {
        return exists;
    }
    bind_text(self->statements[READ_UPSTREAM], 1, segment->thread_id);
    sqlite3_bind_int64(self->statements[READ_UPSTREAM], 2, segment->last);
    return collect_frames(self, call, self->statements[READ_UPSTREAM], segment);
}

int sqlite_read(void *state, Call *call, Segment *segments, size_t count) {
    int status = begin(state, call, BEGIN_READ);
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = read_segment(state, call, &segments[i]);
    }
    return end(state, call, BEGIN_READ, status);
}

int sqlite_list(void *state, Call *call, Listing *listing) {
    Sqlite *self = state;
    if (sqlite_connect(self, call) < 0 || prepare_rest(self, call) < 0) {
        return -1;
    }
    sqlite3_stmt *statement =
        self->statements[listing->status.data ? LIST_BY_STATUS : LIST_THREADS];
    bind_text(statement, 1, listing->after.data ? listing->after : (Bytes){"", 0});
    bind_text(statement, 2, listing->after);
    sqlite3_bind_int64(statement, 3, listing->limit);
    if (listing->status.data != NULL) {
        bind_text(statement, 4, listing->status);
    }
    int64_t now = now_ms();
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        ThreadRow row = {
            .step = sqlite3_column_int64(statement, 3),
            .updated_ms = sqlite3_column_int64(statement, 4),
            .lease_left_ms = Py_MAX(sqlite3_column_int64(statement, 5), 0) - now,
        };
        if (column_bytes(self, call, statement, 0, &row.thread_id) < 0 ||
            column_bytes(self, call, statement, 1, &row.status) < 0 ||
            column_bytes(self, call, statement, 2, &row.owner) < 0 ||
            listing_append(call, listing, &row) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
    }
    return finish(self, call, statement, code);
}

static int apply_trim(Sqlite *self, Call *call, Trim *trim) {
    Thread thread;
    if (prepare_rest(self, call) < 0 ||
        find_thread(self, call, trim->thread_id, (Bytes){0}, &thread) < 0) {
        return -1;
    }
    char checksum[FRAME_CHECKSUM_SIZE];
    store_big_endian(checksum, sizeof checksum, trim->checksum);
    sqlite3_stmt *statement = self->statements[REPLACE_RECORD];
    sqlite3_bind_int64(statement, 1, record_key(thread.id, Py_MAX(trim->sequence, 0)));
    sqlite3_bind_blob64(statement, 2, trim->base.data, trim->base.size, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 3, checksum, sizeof checksum, SQLITE_STATIC);
    if (execute(self, call, REPLACE_RECORD) < 0) {
        return -1;
    }
    trim->accepted = sqlite3_changes(self->db) == 1;
    if (!trim->accepted) {
        return 0;
    }
    bind_records(self, ERASE_RECORDS, thread.id, trim->sequence - 1);
    return execute(self, call, ERASE_RECORDS);
}

int sqlite_trim(void *state, Call *call, Trim *trim) {
    int status = begin(state, call, BEGIN_WRITE);
    return end(state, call, BEGIN_WRITE, status < 0 ? -1 : apply_trim(state, call, trim));
}

static int apply_erasure(Sqlite *self, Call *call, Erasure *erasure) {
    Thread thread;
    if (prepare_rest(self, call) < 0 ||
        find_thread(self, call, erasure->thread_id, (Bytes){0}, &thread) < 0) {
        return -1;
    }
    erasure->accepted = thread.id == 0 || erasure->head == 0 || erasure->head == thread.head;
    if (!erasure->accepted) {
        return 0;
    }
    bind_records(self, ERASE_RECORDS, thread.id, INT64_MAX);
    sqlite3_bind_int64(self->statements[ERASE_THREAD], 1, thread.id);
    if (execute(self, call, ERASE_RECORDS) < 0 || execute(self, call, ERASE_THREAD) < 0) {
        return -1;
    }
    int exists = has_upstream_table(self, call);
    if (exists <= 0) {
        return exists;
    }
    bind_text(self->statements[ERASE_UPSTREAM], 1, erasure->thread_id);
    return execute(self, call, ERASE_UPSTREAM);
}

int sqlite_erase(void *state, Call *call, Erasure *erasure) {
    int status = begin(state, call, BEGIN_WRITE);
    return end(state, call, BEGIN_WRITE, status < 0 ? -1 : apply_erasure(state, call, erasure));
}
