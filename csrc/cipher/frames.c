#include "frames.h"

#include "../layout.h"

enum {
    LENGTH_SIZE = FRAME_PARENT_AT - FRAME_LENGTH_AT,
    KEY_ID_AT = FRAME_HEADER_SIZE,
    NONCE_AT = KEY_ID_AT + KEY_ID_SIZE,
    CIPHERTEXT_AT = NONCE_AT + NONCE_SIZE,
    GROWTH = CIPHERTEXT_AT - FRAME_PARENT_AT + TAG_SIZE + FRAME_CHECKSUM_SIZE,
    ASSOCIATED_SIZE = NONCE_AT + FRAME_CHECKSUM_SIZE,
};

static Span associated_data(char *room, const char *frame, size_t size) {
    memcpy(room, frame, NONCE_AT);
    memcpy(room + NONCE_AT, frame + size - FRAME_CHECKSUM_SIZE, FRAME_CHECKSUM_SIZE);
    return (Span){room, ASSOCIATED_SIZE};
}

static int store_name(Contexts *contexts, char *to, const char *from) {
    uint64_t clear = load_big_endian(from, FRAME_CHECKSUM_SIZE), stored = clear;
    if (clear != contexts->clear_name) {
        if (permute_name(contexts->ecb, &stored, false) < 0) {
            return -1;
        }
        contexts->clear_name = clear;
        contexts->stored_name = stored;
    }
    store_big_endian(to, FRAME_CHECKSUM_SIZE, contexts->stored_name);
    return 0;
}

/* A frame of `size` bytes with the magic, version and kind of `other`, but for the top bit. */
static PyObject *counterpart_of(Span other, size_t size) {
    PyObject *frame = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (frame != NULL) {
        char *out = PyBytes_AS_STRING(frame);
        memcpy(out, other.data, FRAME_LENGTH_AT);
        out[FRAME_VERSION_AT] = (char)(out[FRAME_VERSION_AT] ^ FRAME_ENCRYPTED);
        store_big_endian(out + FRAME_LENGTH_AT, LENGTH_SIZE, size - FRAME_OVERHEAD);
    }
    return frame;
}

PyObject *encrypt_frame(Contexts *contexts, const char *key_id, const char *nonce, Span frame) {
    if (frame.size < FRAME_OVERHEAD) {
        PyErr_SetString(PyExc_ValueError, "that is too short for a frame");
        return NULL;
    }
    size_t size = frame.size + GROWTH;
    PyObject *encrypted = counterpart_of(frame, size);
    if (encrypted == NULL) {
        return NULL;
    }
    char *out = PyBytes_AS_STRING(encrypted), room[ASSOCIATED_SIZE];
    memcpy(out + KEY_ID_AT, key_id, KEY_ID_SIZE);
    memcpy(out + NONCE_AT, nonce, NONCE_SIZE);
    Span secret = {frame.data + FRAME_PARENT_AT, frame.size - FRAME_PARENT_AT};
    if (store_name(contexts, out + FRAME_PARENT_AT, secret.data) < 0 ||
        store_name(contexts, out + size - FRAME_CHECKSUM_SIZE,
                   frame.data + frame.size - FRAME_CHECKSUM_SIZE) < 0 ||
        gcm_encrypt(contexts->gcm, nonce, associated_data(room, out, size), secret,
                    out + CIPHERTEXT_AT) < 0) {
        Py_CLEAR(encrypted);
    }
    return encrypted;
}

PyObject *decrypt_frame(Contexts *contexts, const char *key_id, Span frame) {
    if (frame.size < FRAME_OVERHEAD + GROWTH ||
        memcmp(frame.data + KEY_ID_AT, key_id, KEY_ID_SIZE) != 0) {
        Py_RETURN_NONE;
    }
    PyObject *clear = counterpart_of(frame, frame.size - GROWTH);
    if (clear == NULL) {
        return NULL;
    }
    char room[ASSOCIATED_SIZE];
    Span sealed = {frame.data + CIPHERTEXT_AT, frame.size - CIPHERTEXT_AT - FRAME_CHECKSUM_SIZE};
    int is_authentic = gcm_decrypt(contexts->gcm, frame.data + NONCE_AT,
                                   associated_data(room, frame.data, frame.size), sealed,
                                   PyBytes_AS_STRING(clear) + FRAME_PARENT_AT);
    if (is_authentic <= 0) {
        Py_SETREF(clear, is_authentic < 0 ? NULL : Py_NewRef(Py_None));
    }
    return clear;
}
