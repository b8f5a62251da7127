#include "text.h"

PyObject *text_slice(PyObject *text, Py_ssize_t start, Py_ssize_t end) {
    return PyUnicode_CheckExact(text)
               ? PyUnicode_Substring(text, start, end)
               : PyBytes_FromStringAndSize(PyBytes_AS_STRING(text) + start, end - start);
}

/* Works in place where it can. After a failure, `*text` is NULL. */
static void append(PyObject **text, PyObject *piece) {
    if (PyUnicode_CheckExact(piece)) {
        PyUnicode_Append(text, piece);
    } else {
        PyBytes_Concat(text, piece);
    }
}

/* Bytes that have been hashed remember it, so they must stay as they are. */
static bool can_overwrite(PyObject *text) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return PyBytes_CheckExact(text) && Py_REFCNT(text) == 1 &&
           ((PyBytesObject *)text)->ob_shash == -1;
#pragma GCC diagnostic pop
}

PyObject *text_splice(PyObject *text, Py_ssize_t start, Py_ssize_t removed, PyObject *piece) {
    Py_ssize_t length = text_length(text);
    if (start == length) {
        append(&text, piece);
        return text;
    }
    if (removed == text_length(piece) && can_overwrite(text)) {
        memcpy(PyBytes_AS_STRING(text) + start, PyBytes_AS_STRING(piece), (size_t)removed);
        return text;
    }
    PyObject *end = text_slice(text, start + removed, length);
    PyObject *spliced = end == NULL ? NULL : text_slice(text, 0, start);
    Py_DECREF(text);
    if (spliced != NULL) {
        append(&spliced, piece);
    }
    if (spliced != NULL) {
        append(&spliced, end);
    }
    Py_XDECREF(end);
    return spliced;
}
