/* What a database backend implements. It moves bytes and knows nothing of graphs.
 *
 * Every function here runs without the GIL, one call at a time for each store, and returns 0, or
 * -1 after call_fail. A backend connects when it is first needed, and again after a disconnect or
 * a failure that left the connection in doubt. yaab/_stores.py states what each operation means. */
#ifndef YAAB_BACKEND_H
#define YAAB_BACKEND_H

#include "../compat.h"
#include "../layout.h"

#include <poll.h>

typedef struct {
    const char *data;
    size_t size;
} Bytes;

typedef enum {
    FAILURE_TRANSIENT, /* the same call is made again, until the saver's timeout */
    FAILURE_PERMANENT,
    FAILURE_CORRUPT,
    FAILURE_MEMORY,
    FAILURE_RAISED,     /* a Python exception is set already */
    FAILURE_WOULD_WAIT, /* only if the call is nonblocking */
} Failure;

/* One call into a backend.
 *
 * A nonblocking call is a commit or a read for an event loop. It never waits: it does not connect,
 * and makes at most one exchange with the server. If that one is under way when it gives up, the
 * backend sets `is_under_way`. Its next call is then a disconnect, or the same call again,
 * nonblocking or not, which takes the exchange up where it was left. */
typedef struct {
    PyThreadState *thread;
    bool is_nonblocking;
    bool has_exchanged;
    bool is_under_way;
    int awaited; /* the socket that a nonblocking call would have waited to read, or -1 */
    Failure failure;
    char message[512];
} Call;

/* Returns -1. */
int call_fail(Call *call, Failure failure, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Comes before anything that a nonblocking call must not do, and fails such a call. */
int call_may_wait(Call *call);

/* Comes before each exchange with the server, also one that is taken up again. */
int call_may_exchange(Call *call);

/* poll(2) that answers Ctrl-C. It is a transient failure if nothing happens for `timeout_ms`. */
int call_poll(Call *call, struct pollfd *sockets, nfds_t count, int64_t timeout_ms);

/* This one needs the GIL, and sets an exception if it fails. Free the copy by PyMem_RawFree. */
char *copy_text(const char *text);

/* Calls a Python function that returns a str, such as a password. Free `*text` by PyMem_RawFree. */
int call_for_text(Call *call, PyObject *function, char **text);

/* Results on their way to Python. Only csrc/store looks inside. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    size_t count;
} Pile;

/* Frames for one thread, to be appended only if its head is `parent`, or 0 and it has none. */
typedef struct {
    Bytes thread_id;
    const Bytes *frames;
    size_t frame_count; /* at least 1 */
    uint64_t parent;
    uint64_t head; /* the name of the last frame */
    Bytes status;
    int64_t step;
    int64_t lease_ms;
    Bytes owner;
    Bytes graph;    /* the row keeps its own, if this one's data is NULL */
    bool if_lapsed; /* refused while the row's lease lasts; a first one, if upstream has it */
    Bytes labels;   /* for the row, if the write makes the thread; NULL data for none */
    /* The backend sets the rest. */
    bool accepted;
    bool is_postponed; /* its thread is locked for now, so there is no verdict yet */
} Write;

/* A thread's frames up to number `last`, from the nearest full frame on. Or, if `upstream` is set
 * or the thread is unknown, upstream's blob with the highest step up to `last`. */
typedef struct {
    Bytes thread_id;
    int64_t last; /* INT64_MAX for the newest */
    bool upstream;
    uint64_t known; /* the frame of this name and those before it may be left out; 0 for none */
    /* The backend sets the rest. */
    bool found;
    int64_t first; /* the number of the oldest frame here, or the blob's step */
    uint64_t head; /* 0 for a blob of upstream's */
    int64_t lease_left_ms;
    Pile frames;
} Segment;

/* Copies a frame that is older than those added so far. */
int segment_prepend(Call *call, Segment *segment, Bytes frame);
void segment_drop_frames(Segment *segment);

typedef enum { VALUE_NULL, VALUE_NUMBER, VALUE_TEXT, VALUE_BYTES, VALUE_TUPLE } ValueKind;

/* None, an int, a str, bytes or a tuple of these. The fields of the other kinds are zero. */
typedef struct Value {
    ValueKind kind;
    int64_t number;
    Bytes bytes; /* UTF-8 for text. What comes from Python is followed by a NUL. */
    size_t count;
    struct Value *items;
} Value;

/* An item of a tuple. It is None if there is no such item, or no tuple. */
static inline const Value *value_at(const Value *tuple, size_t index) {
    static const Value none;
    return index < tuple->count ? &tuple->items[index] : &none;
}

/* Whether a request is that plain word, which the backend answers without asking the server. */
static inline bool is_word(const Value *request, const char *word) {
    return request->kind == VALUE_TEXT && strcmp(request->bytes.data, word) == 0;
}

/* Copies a value into the results of `run`. For a tuple it takes only the count, and that many
 * items must be added next. */
int results_add(Call *call, Pile *results, Value value);

/* Fails a call to `run` whose request does not have the shape that the backend takes. */
int call_refuse_request(Call *call);

typedef struct {
    int (*commit)(void *self, Call *call, Write *writes, size_t count);
    int (*read)(void *self, Call *call, Segment *segments, size_t count);
    /* All other operations. The backend's .pyi file says what its requests and results are. */
    int (*run)(void *self, Call *call, const Value *requests, Pile *results);
    void (*disconnect)(void *self); /* with or without the GIL */
    void (*free)(void *self);       /* with the GIL, after disconnect */
    bool takes_nonblocking_calls;
} Backend;

#endif
