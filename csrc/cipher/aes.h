/* The two uses of OpenSSL's AES-256: GCM for what is stored, and a permutation for names.
 *
 * A function returns 0, or -1 with an exception set. The caller owns every context and buffer. */
#ifndef YAAB_AES_H
#define YAAB_AES_H

#include "../compat.h"

#include <openssl/evp.h>

enum { KEY_SIZE = 32, NONCE_SIZE = 12, TAG_SIZE = 16 };

typedef struct {
    const char *data;
    size_t size;
} Span;

/* A context that has no key yet, or NULL. Free it by EVP_CIPHER_CTX_free. */
EVP_CIPHER_CTX *aes_new(const EVP_CIPHER *mode);
int aes_set_key(EVP_CIPHER_CTX *context, Span key);

/* Writes the ciphertext and then the tag to `out`. */
int gcm_encrypt(EVP_CIPHER_CTX *gcm, const char *nonce, Span associated, Span clear, char *out);

/* `sealed` ends with its tag. Returns 1 if it is authentic. After 0, `out` must not be used. */
int gcm_decrypt(EVP_CIPHER_CTX *gcm, const char *nonce, Span associated, Span sealed, char *out);

/* A Feistel network over a context for ECB. The name 0 stands for no frame, and stays 0. */
int permute_name(EVP_CIPHER_CTX *ecb, uint64_t *name, bool backwards);

#endif
