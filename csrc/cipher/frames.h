/* Encrypts and decrypts one frame. docs/format.md has the layout.
 *
 * Both functions borrow their arguments, and return a new reference, or NULL with an exception. */
#ifndef YAAB_CIPHER_FRAMES_H
#define YAAB_CIPHER_FRAMES_H

#include "aes.h"

enum { KEY_ID_SIZE = 4 };

typedef struct {
    EVP_CIPHER_CTX *gcm; /* has the thread's key */
    EVP_CIPHER_CTX *ecb; /* has the store's key for names */
    /* The name that was permuted last, and the result. It is the next frame's parent. */
    uint64_t clear_name;
    uint64_t stored_name;
} Contexts;

PyObject *encrypt_frame(Contexts *contexts, const char *key_id, const char *nonce, Span frame);

/* None if the frame is not an authentic one under this key. */
PyObject *decrypt_frame(Contexts *contexts, const char *key_id, Span frame);

#endif
