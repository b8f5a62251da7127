#include "threads.h"

#include "../store/call.h"

#include <time.h>

typedef struct {
    int64_t id; /* 0 if the thread is unknown */
    int64_t sequence;
    uint64_t head;
    int64_t lease_left_ms;
    bool is_listed; /* under the status and the graph of the write that it was looked up for */
} Thread;

static int find_thread(Sqlite *self, Call *call, const Write *write, Thread *thread) {
    sqlite3_stmt *statement = prepare(self, call, FIND_THREAD);
    if (statement == NULL) {
        return -1;
    }
    bind_text(statement, ":thread_id", write->thread_id);
    bind_text(statement, ":status", write->status);
    bind_text(statement, ":graph", write->graph);
    int code = sqlite3_step(statement);
    *thread = (Thread){0};
    if (code == SQLITE_ROW) {
        *thread = (Thread){
            .id = sqlite3_column_int64(statement, 0),
            .sequence = (uint32_t)sqlite3_column_int64(statement, 1),
            .head = (uint64_t)sqlite3_column_int64(statement, 2),
            .lease_left_ms = sqlite3_column_int64(statement, 3),
            .is_listed = sqlite3_column_int(statement, 4) != 0,
        };
    }
    return finish(self, call, statement, code);
}

static int write_row(Sqlite *self, Call *call, Thread *thread, const Write *write) {
    Statement which = thread->id == 0 ? ADD_THREAD : thread->is_listed ? MOVE_HEAD : RELIST;
    sqlite3_stmt *statement = prepare(self, call, which);
    if (statement == NULL) {
        return -1;
    }
    bind_number(statement, ":id", thread->id);
    bind_number(statement, ":sequence", thread->sequence + (int64_t)write->frame_count);
    bind_number(statement, ":head", (int64_t)write->head);
    bind_number(statement, ":step", write->step);
    bind_number(statement, ":lease_ms", write->lease_ms);
    bind_text(statement, ":owner", write->owner);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    bind_number(statement, ":now_us", (now.tv_sec * 1000000) + (now.tv_nsec / 1000));
    if (which == ADD_THREAD) {
        bind_text(statement, ":labels", write->labels);
    }
    if (which != MOVE_HEAD) {
        bind_text(statement, ":thread_id", write->thread_id);
        bind_text(statement, ":status", write->status);
        bind_text(statement, ":graph", write->graph);
    }
    if (execute(self, call, which) < 0) {
        return -1;
    }
    if (which == ADD_THREAD) {
        thread->id = sqlite3_last_insert_rowid(self->db);
    }
    return 0;
}

static int add_records(Sqlite *self, Call *call, const Thread *thread, const Write *write) {
    sqlite3_stmt *statement = prepare(self, call, ADD_RECORD);
    int status = statement == NULL ? -1 : 0;
    for (size_t i = 0; status == 0 && i < write->frame_count; i++) {
        bind_number(statement, ":id", thread->id);
        bind_number(statement, ":number", thread->sequence + 1 + (int64_t)i);
        sqlite3_bind_blob64(statement, sqlite3_bind_parameter_index(statement, ":frame"),
                            write->frames[i].data, write->frames[i].size, SQLITE_STATIC);
        status = execute(self, call, ADD_RECORD);
    }
    return status;
}

static int read_segment(Sqlite *self, Call *call, Segment *segment);

/* For a thread that has no row: 1 if a read would find it all the same, 0 if not, or -1. */
static int is_found_elsewhere(Sqlite *self, Call *call, Bytes thread_id) {
    Segment segment = {.thread_id = thread_id, .last = INT64_MAX};
    int status = read_segment(self, call, &segment);
    pile_free(&segment.frames);
    return status < 0 ? -1 : segment.found;
}

static int apply_write(Sqlite *self, Call *call, Write *write) {
    Thread thread;
    if (find_thread(self, call, write, &thread) < 0) {
        return -1;
    }
    if (thread.head != write->parent || (write->if_lapsed && thread.lease_left_ms > 0)) {
        write->accepted = thread.head == write->head;
        return 0;
    }
    int is_taken =
        thread.id == 0 && write->if_lapsed ? is_found_elsewhere(self, call, write->thread_id) : 0;
    if (is_taken != 0) {
        return Py_MIN(is_taken, 0);
    }
    write->accepted = true;
    return write_row(self, call, &thread, write) < 0 ? -1 : add_records(self, call, &thread, write);
}

int sqlite_commit(void *state, Call *call, Write *writes, size_t count) {
    bool is_well = enter(state, call, true) == 0 && execute(state, call, BEGIN_WRITE) == 0 &&
                   execute(state, call, CHECK_SCHEMA) == 0;
    for (size_t i = 0; is_well && i < count; i++) {
        is_well = apply_write(state, call, &writes[i]) == 0;
    }
    return leave(state, true, is_well ? execute(state, call, COMMIT) : -1);
}

static bool follows(Bytes frame, uint64_t name) {
    return name != 0 && frame.size >= FRAME_OVERHEAD && frame_parent(frame.data) == name;
}

/* Takes (number, frame) rows up to the first full frame, or to the one that the reader knows. */
static int collect_frames(Sqlite *self, Call *call, Statement which, int64_t id, Segment *segment) {
    sqlite3_stmt *statement = prepare(self, call, which);
    if (statement == NULL) {
        return -1;
    }
    bind_number(statement, ":id", id);
    bind_text(statement, ":thread_id", segment->thread_id);
    bind_number(statement, ":last", segment->last);
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        segment->first = sqlite3_column_int64(statement, 0);
        Value frame = {.kind = VALUE_BYTES};
        if (column_bytes(self, call, statement, 1, &frame) < 0 ||
            segment_prepend(call, segment, frame.bytes) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
        segment->found = true;
        if (frame_is_full(frame.bytes.data, frame.bytes.size) ||
            follows(frame.bytes, segment->known)) {
            break;
        }
    }
    return finish(self, call, statement, code);
}

/* 1 if the statement gives a row, 0 if not, or -1. */
static int finds_row(Sqlite *self, Call *call, Statement which, Bytes thread_id) {
    sqlite3_stmt *statement = prepare(self, call, which);
    if (statement == NULL) {
        return -1;
    }
    bind_text(statement, ":thread_id", thread_id);
    int code = sqlite3_step(statement);
    return finish(self, call, statement, code) < 0 ? -1 : code == SQLITE_ROW;
}

static int check_is_unknown(Sqlite *self, Call *call, Bytes thread_id) {
    int is_hidden = finds_row(self, call, FIND_BY_STATUS, thread_id);
    return is_hidden <= 0 ? is_hidden
                          : call_fail(call, FAILURE_CORRUPT,
                                      "the index of threads is damaged; run REINDEX on the file");
}

/* Upstream may make its table at any time, so each read looks for it. */
static int read_upstream(Sqlite *self, Call *call, Segment *segment) {
    if (sqlite3_table_column_metadata(self->db, "main", "checkpoints", NULL, NULL, NULL, NULL, NULL,
                                      NULL) == SQLITE_ERROR) {
        return 0;
    }
    int exists = finds_row(self, call, HAS_UPSTREAM, segment->thread_id);
    return exists <= 0 ? exists : collect_frames(self, call, READ_UPSTREAM, 0, segment);
}

static int read_segment(Sqlite *self, Call *call, Segment *segment) {
    Thread thread;
    if (find_thread(self, call, &(Write){.thread_id = segment->thread_id}, &thread) < 0 ||
        (thread.id == 0 && check_is_unknown(self, call, segment->thread_id) < 0)) {
        return -1;
    }
    if (thread.id == 0 || segment->upstream) {
        return read_upstream(self, call, segment);
    }
    segment->found = true;
    segment->head = thread.head;
    segment->lease_left_ms = thread.lease_left_ms;
    if (segment->known != 0 && thread.head == segment->known) {
        return 0;
    }
    return collect_frames(self, call, READ_RECORDS, thread.id, segment);
}

int sqlite_read(void *state, Call *call, Segment *segments, size_t count) {
    bool is_well = enter(state, call, false) == 0 && execute(state, call, BEGIN_READ) == 0;
    for (size_t i = 0; is_well && i < count; i++) {
        is_well = read_segment(state, call, &segments[i]) == 0;
    }
    return leave(state, false, is_well ? execute(state, call, COMMIT) : -1);
}
