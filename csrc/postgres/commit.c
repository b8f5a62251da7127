#include "commit.h"

#include "failure.h"

/* A message to the server holds 1 GB at most, and both sides copy it several times over. A bigger
 * batch than this goes as several statements in one transaction. */
enum { STATEMENT_BYTES = 32 << 20 };

/* Consecutive frames of a write: all of them, unless they are too many for one statement. */
typedef struct {
    Write *write;
    size_t first;
    size_t end;
    size_t size;
} Piece;

static size_t cut_into_pieces(Write *write, Piece *pieces) {
    size_t count = 0;
    for (size_t i = 0; i < write->frame_count; i++) {
        size_t size = write->frames[i].size;
        if (count == 0 || pieces[count - 1].size + size > STATEMENT_BYTES) {
            pieces[count++] = (Piece){write, i, i, write->thread_id.size + write->owner.size};
        }
        pieces[count - 1].end++;
        pieces[count - 1].size += size;
    }
    return count;
}

/* Batches of yaab 0.5.0 wait for rows in this order, so ours cannot deadlock with them. */
static int compare_pieces(const void *left, const void *right) {
    const Piece *a = left, *b = right;
    Bytes x = a->write->thread_id, y = b->write->thread_id;
    int order = memcmp(x.data, y.data, Py_MIN(x.size, y.size));
    if (order != 0) {
        return order;
    }
    if (x.size != y.size) {
        return x.size < y.size ? -1 : 1;
    }
    if (a->write != b->write) {
        return a->write < b->write ? -1 : 1;
    }
    return (a->first > b->first) - (a->first < b->first);
}

/* The thread's head once the first `count` frames of the write are stored. */
static int64_t head_after(const Write *write, size_t count) {
    if (count == 0) {
        return (int64_t)write->parent;
    }
    return (int64_t)frame_name(write->frames[count - 1].data, write->frames[count - 1].size);
}

static int send_pieces(Session *session, Call *call, const Piece *pieces, size_t count,
                       bool is_wary) {
    Parameters in = {0};
    int thread_ids = add_array(&in, TYPE_BYTEA);
    int parents = add_array(&in, TYPE_BIGINT);
    int heads = add_array(&in, TYPE_BIGINT);
    int statuses = add_array(&in, TYPE_TEXT);
    int steps = add_array(&in, TYPE_BIGINT);
    int leases = add_array(&in, TYPE_BIGINT);
    int owners = add_array(&in, TYPE_TEXT);
    int graphs = add_array(&in, TYPE_BYTEA);
    int if_lapsed = add_array(&in, TYPE_BIGINT);
    int frame_counts = add_array(&in, TYPE_BIGINT);
    int frames = add_array(&in, TYPE_BYTEA);
    add_number(&in, is_wary);
    int labels = add_array(&in, TYPE_TEXT);
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        const Write *write = piece->write;
        push_bytes(&in, thread_ids, write->thread_id);
        push_number(&in, parents, head_after(write, piece->first));
        push_number(&in, heads, head_after(write, piece->end));
        push_bytes(&in, statuses, write->status);
        push_number(&in, steps, write->step);
        push_number(&in, leases, write->lease_ms);
        push_bytes(&in, owners, write->owner);
        push_bytes(&in, graphs, write->graph);
        push_bytes(&in, labels, write->labels);
        /* A later piece would meet the lease that the first has taken. */
        push_number(&in, if_lapsed, write->if_lapsed && piece->first == 0);
        push_number(&in, frame_counts, (int64_t)(piece->end - piece->first));
        for (size_t i = piece->first; i < piece->end; i++) {
            push_bytes(&in, frames, write->frames[i]);
        }
    }
    PGresult *refused = session_query(session, call, session->commit, &in);
    if (refused == NULL) {
        return -1;
    }
    for (int row = 0; row < PQntuples(refused); row++) {
        size_t index = (size_t)field_number(refused, row, 0) - 1;
        if (index < count) {
            pieces[index].write->accepted = false;
            pieces[index].write->is_postponed |= field_number(refused, row, 1) != 0;
        }
    }
    PQclear(refused);
    return 0;
}

static size_t how_many_fit(const Piece *pieces, size_t count) {
    size_t taken = 1, size = pieces[0].size;
    while (taken < count && (size += pieces[taken].size) <= STATEMENT_BYTES) {
        taken++;
    }
    return taken;
}

static int send_in_one_transaction(Session *session, Call *call, const Piece *pieces, size_t count,
                                   bool is_wary) {
    for (size_t i = 0; i < count; i++) {
        pieces[i].write->accepted = true;
        pieces[i].write->is_postponed = false;
    }
    if (how_many_fit(pieces, count) == count) {
        return send_pieces(session, call, pieces, count, is_wary);
    }
    int status = session_execute(session, call, "BEGIN");
    for (size_t sent = 0, taken; status == 0 && sent < count; sent += taken) {
        taken = how_many_fit(pieces + sent, count - sent);
        status = send_pieces(session, call, pieces + sent, taken, is_wary);
    }
    return status < 0 ? -1 : session_execute(session, call, "COMMIT");
}

static int commit_batch(Session *session, Call *call, Write *writes, size_t count) {
    size_t frame_count = 0, piece_count = 0;
    for (size_t i = 0; i < count; i++) {
        frame_count += writes[i].frame_count;
    }
    Piece *pieces = PyMem_RawCalloc(frame_count, sizeof(Piece));
    if (pieces == NULL) {
        return call_fail(call, FAILURE_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < count; i++) {
        piece_count += cut_into_pieces(&writes[i], pieces + piece_count);
    }
    qsort(pieces, piece_count, sizeof(Piece), compare_pieces);
    int status = send_in_one_transaction(session, call, pieces, piece_count, false);
    if (status < 0 && met_a_lock(call)) {
        status = send_in_one_transaction(session, call, pieces, piece_count, true);
    }
    PyMem_RawFree(pieces);
    return status;
}

/* A lone run's usual write is one more frame for a known thread, and plain SQL does that
 * with far less work, if its plan is kept. It leaves `accepted` unset whenever it cannot tell. */
static int try_shortcut(Session *session, Call *call, Write *write) {
    if (!session->is_direct || write->parent == 0 || write->frame_count > 1) {
        return 0;
    }
    Parameters in = {0};
    add_bytes(&in, TYPE_BYTEA, write->thread_id);
    add_number(&in, (int64_t)write->parent);
    add_number(&in, (int64_t)write->head);
    add_bytes(&in, TYPE_TEXT, write->status);
    add_number(&in, write->step);
    add_number(&in, write->lease_ms);
    add_bytes(&in, TYPE_TEXT, write->owner);
    add_bytes(&in, TYPE_BYTEA, write->graph);
    add_number(&in, write->if_lapsed);
    add_bytes(&in, TYPE_BYTEA, write->frames[0]);
    PGresult *result = session_query(session, call, session->commit_one, &in);
    if (result == NULL) {
        return -1;
    }
    write->accepted = strcmp(PQcmdTuples(result), "1") == 0;
    PQclear(result);
    return 0;
}

int commit_writes(Session *session, Call *call, Write *writes, size_t count) {
    if (count == 1 &&
        (session_connect(session, call) < 0 || try_shortcut(session, call, writes) < 0)) {
        return -1;
    }
    if (count == 0 || (count == 1 && writes->accepted)) {
        return 0;
    }
    return commit_batch(session, call, writes, count);
}
