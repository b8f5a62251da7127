#include "call.h"

#include <errno.h>
#include <stdarg.h>
#include <time.h>

enum { SIGNAL_CHECK_MS = 50 };

int call_fail(Call *call, Failure failure, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyOS_vsnprintf(call->message, sizeof call->message, format, arguments);
    va_end(arguments);
    call->failure = failure;
    return -1;
}

static int64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int call_may_wait(Call *call) {
    return call->is_eager ? call_fail(call, FAILURE_WOULD_WAIT, "it would have to wait") : 0;
}

int call_may_exchange(Call *call) {
    bool is_first = !call->has_exchanged;
    call->has_exchanged = true;
    return is_first ? 0 : call_may_wait(call);
}

int call_poll(Call *call, struct pollfd *sockets, nfds_t count, int64_t timeout_ms) {
    if (call->is_eager) {
        call->awaited = count == 1 && sockets->events == POLLIN ? sockets->fd : -1;
        return poll(sockets, count, 0) > 0 ? 0 : call_may_wait(call);
    }
    int64_t start = monotonic_ms();
    for (int64_t left = timeout_ms; left > 0; left = timeout_ms - (monotonic_ms() - start)) {
        int ready = poll(sockets, count, (int)Py_MIN(left, SIGNAL_CHECK_MS));
        if (ready > 0) {
            return 0;
        }
        if (ready < 0 && errno != EINTR) {
            return call_fail(call, FAILURE_TRANSIENT, "poll: %s", strerror(errno));
        }
        PyEval_RestoreThread(call->thread);
        int status = PyErr_CheckSignals();
        call->thread = PyEval_SaveThread();
        if (status < 0) {
            return call_fail(call, FAILURE_RAISED, "interrupted");
        }
    }
    return call_fail(call, FAILURE_TRANSIENT, "the server did not answer in time");
}

int call_for_text(Call *call, PyObject *function, char **text) {
    PyEval_RestoreThread(call->thread);
    PyObject *result = PyObject_CallNoArgs(function);
    const char *utf8;
    *text = NULL;
    if (result != NULL && PyArg_Parse(result, "s", &utf8)) {
        size_t size = strlen(utf8) + 1;
        if ((*text = PyMem_RawMalloc(size)) == NULL) {
            PyErr_NoMemory();
        } else {
            memcpy(*text, utf8, size);
        }
    }
    Py_XDECREF(result);
    call->thread = PyEval_SaveThread();
    return *text == NULL ? call_fail(call, FAILURE_RAISED, "no text") : 0;
}

/* Each item is stored behind its size. */
static int pile_add(Call *call, Pile *pile, Bytes item) {
    size_t needed = pile->size + sizeof item.size + item.size;
    if (needed > pile->capacity) {
        char *data = PyMem_RawRealloc(pile->data, needed + needed / 2);
        if (data == NULL) {
            return call_fail(call, FAILURE_MEMORY, "out of memory");
        }
        pile->data = data;
        pile->capacity = needed + needed / 2;
    }
    memcpy(pile->data + pile->size, &item.size, sizeof item.size);
    if (item.size > 0) {
        memcpy(pile->data + pile->size + sizeof item.size, item.data, item.size);
    }
    pile->size = needed;
    pile->count++;
    return 0;
}

static Bytes pile_next(const char **cursor) {
    Bytes item = {*cursor + sizeof item.size, 0};
    memcpy(&item.size, *cursor, sizeof item.size);
    *cursor = item.data + item.size;
    return item;
}

int segment_prepend(Call *call, Segment *segment, Bytes frame) {
    return pile_add(call, &segment->frames, frame);
}

void segment_drop_frames(Segment *segment) { segment->frames.size = segment->frames.count = 0; }

PyObject *segment_to_python(const Segment *segment) {
    if (!segment->found) {
        Py_RETURN_NONE;
    }
    PyObject *frames = PyList_New((Py_ssize_t)segment->frames.count);
    const char *cursor = segment->frames.data;
    for (size_t left = segment->frames.count; frames != NULL && left > 0; left--) {
        Bytes item = pile_next(&cursor);
        PyObject *frame = PyBytes_FromStringAndSize(item.data, (Py_ssize_t)item.size);
        if (frame == NULL) {
            Py_CLEAR(frames);
        } else {
            PyList_SET_ITEM(frames, (Py_ssize_t)left - 1, frame);
        }
    }
    return Py_BuildValue("(NLKL)", frames, (long long)segment->first,
                         (unsigned long long)segment->head, (long long)segment->lease_left_ms);
}

int listing_append(Call *call, Listing *listing, const ThreadRow *row) {
    long long numbers[] = {row->step, row->updated_ms, row->lease_left_ms};
    Bytes items[] = {row->thread_id, row->status, row->owner, {(char *)numbers, sizeof numbers}};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(items); i++) {
        if (pile_add(call, &listing->rows, items[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *next_text(const char **cursor) {
    Bytes item = pile_next(cursor);
    return PyErr_Occurred() ? NULL
                            : PyUnicode_DecodeUTF8(item.data, (Py_ssize_t)item.size, "replace");
}

PyObject *listing_to_python(const Listing *listing) {
    PyObject *rows = PyList_New(0);
    const char *cursor = listing->rows.data;
    while (rows != NULL && (size_t)(cursor - listing->rows.data) < listing->rows.size) {
        PyObject *thread_id = next_text(&cursor);
        PyObject *status = next_text(&cursor);
        PyObject *owner = next_text(&cursor);
        long long numbers[3];
        memcpy(numbers, pile_next(&cursor).data, sizeof numbers);
        PyObject *row =
            Py_BuildValue("(NNNLLL)", thread_id, status, owner, numbers[0], numbers[1], numbers[2]);
        if (row == NULL || PyList_Append(rows, row) < 0) {
            Py_CLEAR(rows);
        }
        Py_XDECREF(row);
    }
    return rows;
}
