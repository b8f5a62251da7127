#include "whole.h"

#include "decode.h"
#include "encode.h"

/* A user's class may fail to rebuild from its own parts, and that must show now. */
static int check_loads(const Buffer *out, size_t start) {
    PyObject *loaded = decode_value(out->core, out->data + start, out->size - start);
    Py_XDECREF(loaded);
    return loaded == NULL ? -1 : 0;
}

PyObject *first_frame(Core *core, Heading heading, PyObject *snapshot) {
    Buffer out;
    buffer_init(&out, core);
    int status = frame_begin_record(&out, FRAME_FULL, 0, heading);
    size_t start = out.size;
    bool written = status == 0 && encode_value(&out, snapshot, 0) == 0 &&
                   (!out.has_objects || check_loads(&out, start) == 0);
    PyObject *frame = written ? frame_seal(&out) : NULL;
    buffer_release(&out);
    return frame;
}

static PyObject *sealed(Core *core, FrameKind kind, uint64_t parent, Heading heading, PyObject *raw,
                        bool is_ordered) {
    Buffer out;
    buffer_init(&out, core);
    out.takes_tags = true;
    bool written =
        frame_begin_record(&out, kind, parent, heading) == 0 && encode_value(&out, raw, 0) == 0;
    if (written && is_ordered) {
        out.data[FRAME_HEADER_SIZE]++; /* the length of a short array */
        written = encode_value(&out, Py_True, 0) == 0;
    }
    PyObject *frame = written ? frame_seal(&out) : NULL;
    buffer_release(&out);
    return frame;
}

PyObject *raw_frame(Core *core, FrameKind kind, uint64_t parent, Heading heading, PyObject *raw) {
    return sealed(core, kind, parent, heading, raw, false);
}

PyObject *base_frame(Core *core, uint64_t name, Heading heading, PyObject *raw, bool is_ordered) {
    return sealed(core, FRAME_BASE, name, heading, raw, is_ordered);
}
