#include "diff_parts.h"

#include "encode.h"
#include "text.h"

static int write_splice(Differ *differ, PyObject *text, Splice change, const Path *path) {
    PyObject *piece = text_slice(text, change.start, change.start + change.added);
    bool written = piece != NULL && begin_splice(differ, path, change.start, change.removed) == 0 &&
                   encode_value(&differ->out, piece, 0) == 0;
    Py_XDECREF(piece);
    return written ? 0 : -1;
}

/* For bytes of one length, such as an array's, whose changes may lie far apart. */
static Patch overwrite(Differ *differ, PyObject *old, PyObject *bytes, const Path *path) {
    size_t start = differ->out.size;
    for (Splice run = {0}; text_next_run(old, bytes, &run);) {
        Py_ssize_t length = text_length(bytes);
        Py_ssize_t written = (Py_ssize_t)(differ->out.size - start) + run.added;
        if (length - written < text_least_shared(length)) {
            return PATCH_GAVE_UP;
        }
        if (write_splice(differ, bytes, run, path) < 0) {
            return PATCH_FAILED;
        }
    }
    return PATCH_DONE;
}

Patch patch_leaf(Differ *differ, PyObject **live, PyObject *value, const Path *path) {
    if (*live == NULL || !is_text(value) || Py_TYPE(*live) != Py_TYPE(value)) {
        return PATCH_GAVE_UP;
    }
    Patch patched = PATCH_GAVE_UP;
    Splice change;
    if (PyBytes_CheckExact(value) && text_length(*live) == text_length(value)) {
        patched = overwrite(differ, *live, value, path);
    } else if (text_find_splice(*live, value, &change)) {
        patched = write_splice(differ, value, change, path) < 0 ? PATCH_FAILED : PATCH_DONE;
        differ->copying_cost += text_splice_cost(*live, change);
    }
    if (patched == PATCH_DONE) {
        Py_SETREF(*live, Py_NewRef(value));
    }
    return patched;
}
