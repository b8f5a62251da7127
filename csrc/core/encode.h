/* Live values to MessagePack. */
#ifndef YAAB_ENCODE_H
#define YAAB_ENCODE_H

#include "buffer.h"

/* `depth` counts the containers around `value`. May run Python code. */
int encode_value(Buffer *out, PyObject *value, int depth);

int encode_tag(Buffer *out, PyObject *tag);

/* Raises the error for a container that changed size under the encoder. */
int changed_while_saving(Buffer *out);

/* About what encode_value writes for a leaf or a Tag, and never less. */
size_t leaf_size(PyObject *leaf);

/* If a SerializationError is being raised, put one more step in front of its path. */
void error_within_key(Core *core, PyObject *key);
void error_within_item(Core *core, PyObject *list, Py_ssize_t index);

#endif
