#include "call.h"

#include <errno.h>
#include <stdarg.h>
#include <time.h>

enum { SIGNAL_CHECK_MS = 50, PILE_SPARE_BYTES = 256 };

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
    return call->is_nonblocking ? call_fail(call, FAILURE_WOULD_WAIT, "it would have to wait") : 0;
}

int call_may_exchange(Call *call) {
    bool is_first = !call->has_exchanged;
    call->has_exchanged = true;
    return is_first ? 0 : call_may_wait(call);
}

int call_poll(Call *call, struct pollfd *sockets, nfds_t count, int64_t timeout_ms) {
    if (call->is_nonblocking) {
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

char *copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = PyMem_RawMalloc(size);
    if (copy == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    return memcpy(copy, text, size);
}

int call_for_text(Call *call, PyObject *function, char **text) {
    PyEval_RestoreThread(call->thread);
    PyObject *result = PyObject_CallNoArgs(function);
    const char *utf8;
    *text = result != NULL && PyArg_Parse(result, "s", &utf8) ? copy_text(utf8) : NULL;
    Py_XDECREF(result);
    call->thread = PyEval_SaveThread();
    return *text == NULL ? call_fail(call, FAILURE_RAISED, "no text") : 0;
}

/* Room for `size` more bytes, or NULL. */
static char *pile_extend(Call *call, Pile *pile, size_t size) {
    size_t needed = pile->size + size;
    if (needed > pile->capacity) {
        size_t capacity = needed + needed / 2 + PILE_SPARE_BYTES;
        char *data = PyMem_RawRealloc(pile->data, capacity);
        if (data == NULL) {
            call_fail(call, FAILURE_MEMORY, "out of memory");
            return NULL;
        }
        pile->data = data;
        pile->capacity = capacity;
    }
    pile->size = needed;
    return pile->data + needed - size;
}

/* Each frame is stored behind its size. */
int segment_prepend(Call *call, Segment *segment, Bytes frame) {
    char *room = pile_extend(call, &segment->frames, sizeof frame.size + frame.size);
    if (room == NULL) {
        return -1;
    }
    memcpy(room, &frame.size, sizeof frame.size);
    if (frame.size > 0) {
        memcpy(room + sizeof frame.size, frame.data, frame.size);
    }
    segment->frames.count++;
    return 0;
}

static Bytes next_frame(const char **cursor) {
    Bytes frame = {*cursor + sizeof frame.size, 0};
    memcpy(&frame.size, *cursor, sizeof frame.size);
    *cursor = frame.data + frame.size;
    return frame;
}

void segment_drop_frames(Segment *segment) { segment->frames.size = segment->frames.count = 0; }

PyObject *segment_to_python(const Segment *segment) {
    if (!segment->found) {
        Py_RETURN_NONE;
    }
    PyObject *frames = PyList_New((Py_ssize_t)segment->frames.count);
    const char *cursor = segment->frames.data;
    for (size_t left = segment->frames.count; frames != NULL && left > 0; left--) {
        Bytes item = next_frame(&cursor);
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

int call_refuse_request(Call *call) {
    return call_fail(call, FAILURE_PERMANENT, "a request to the store is malformed");
}

/* Each value is its kind, then its number, its count or its size, and then any bytes. */
int results_add(Call *call, Pile *results, Value value) {
    int64_t number = value.kind == VALUE_NUMBER  ? value.number
                     : value.kind == VALUE_TUPLE ? (int64_t)value.count
                                                 : (int64_t)value.bytes.size;
    char *room = pile_extend(call, results, 1 + sizeof number + value.bytes.size);
    if (room == NULL) {
        return -1;
    }
    *room = (char)value.kind;
    memcpy(room + 1, &number, sizeof number);
    if (value.bytes.size > 0) {
        memcpy(room + 1 + sizeof number, value.bytes.data, value.bytes.size);
    }
    return 0;
}

static PyObject *next_result(const char **cursor, bool as_text) {
    ValueKind kind = (unsigned char)**cursor;
    int64_t number;
    memcpy(&number, *cursor + 1, sizeof number);
    const char *data = *cursor += 1 + sizeof number;
    if (kind == VALUE_TEXT || kind == VALUE_BYTES) {
        *cursor += number;
        return kind == VALUE_TEXT || as_text ? PyUnicode_DecodeUTF8(data, number, "replace")
                                             : PyBytes_FromStringAndSize(data, number);
    }
    if (kind != VALUE_TUPLE) {
        return kind == VALUE_NUMBER ? PyLong_FromLongLong(number) : Py_NewRef(Py_None);
    }
    PyObject *tuple = PyTuple_New(number);
    for (Py_ssize_t i = 0; tuple != NULL && i < number; i++) {
        PyObject *item = next_result(cursor, as_text);
        if (item == NULL) {
            Py_CLEAR(tuple);
        } else {
            PyTuple_SET_ITEM(tuple, i, item);
        }
    }
    return tuple;
}

PyObject *results_to_python(const Pile *results, bool as_text) {
    PyObject *list = PyList_New(0);
    const char *cursor = results->data;
    while (list != NULL && (size_t)(cursor - results->data) < results->size) {
        PyObject *result = next_result(&cursor, as_text);
        if (result == NULL || PyList_Append(list, result) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(result);
    }
    return list;
}

static int borrow_tuple(PyObject *tuple, Value *value, int depth) {
    size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    Value *items = PyMem_Calloc(count, sizeof(Value));
    if (items == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    *value = (Value){VALUE_TUPLE, .count = count, .items = items};
    for (size_t i = 0; i < count; i++) {
        if (value_borrow(PyTuple_GET_ITEM(tuple, i), &items[i], depth - 1) < 0) {
            return -1;
        }
    }
    return 0;
}

int value_borrow(PyObject *object, Value *value, int depth) {
    if (PyUnicode_Check(object)) {
        Py_ssize_t size = 0;
        const char *data = PyUnicode_AsUTF8AndSize(object, &size);
        *value = (Value){VALUE_TEXT, .bytes = {data, (size_t)size}};
        return data == NULL ? -1 : 0;
    }
    if (PyBytes_Check(object)) {
        Bytes bytes = {PyBytes_AS_STRING(object), (size_t)PyBytes_GET_SIZE(object)};
        *value = (Value){VALUE_BYTES, .bytes = bytes};
        return 0;
    }
    if (PyLong_Check(object)) {
        *value = (Value){VALUE_NUMBER, .number = PyLong_AsLongLong(object)};
        return value->number == -1 && PyErr_Occurred() ? -1 : 0;
    }
    if (PyTuple_Check(object) && depth > 0) {
        return borrow_tuple(object, value, depth);
    }
    if (object != Py_None) {
        PyErr_Format(PyExc_TypeError, "a request cannot hold this %s", Py_TYPE(object)->tp_name);
        return -1;
    }
    return 0;
}

void value_free(Value *value) {
    for (size_t i = 0; i < value->count; i++) {
        if (value->items[i].kind == VALUE_TUPLE) {
            value_free(&value->items[i]);
        }
    }
    PyMem_Free(value->items);
}
