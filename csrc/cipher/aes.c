#include "aes.h"

#include "../layout.h"

#include <openssl/err.h>

enum { BLOCK_SIZE = 16, ROUNDS = 10, HALF_SIZE = 4, HALF_BITS = 32 };
/* For the direction of EVP_CipherInit_ex. */
enum { DECRYPT, ENCRYPT };

/* OpenSSL's errors queue up for each OS thread, where a TLS connection would find them. */
static int fail(void) {
    ERR_clear_error();
    PyErr_SetString(PyExc_MemoryError, "OpenSSL is out of memory, or is set up without AES-256");
    return -1;
}

static const unsigned char *bytes_of(const char *data) { return (const unsigned char *)data; }

static bool feed(EVP_CIPHER_CTX *context, Span in, char *out) {
    int written;
    return in.size == 0 ||
           (in.size <= INT_MAX && EVP_CipherUpdate(context, (unsigned char *)out, &written,
                                                   bytes_of(in.data), (int)in.size) == 1);
}

EVP_CIPHER_CTX *aes_new(const EVP_CIPHER *mode) {
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    if (context == NULL || EVP_CipherInit_ex(context, mode, NULL, NULL, NULL, ENCRYPT) != 1) {
        EVP_CIPHER_CTX_free(context);
        fail();
        return NULL;
    }
    return context;
}

int aes_set_key(EVP_CIPHER_CTX *context, Span key) {
    if (key.size != KEY_SIZE) {
        PyErr_SetString(PyExc_ValueError, "a key has 32 bytes");
        return -1;
    }
    int status = EVP_CipherInit_ex(context, NULL, NULL, bytes_of(key.data), NULL, ENCRYPT);
    return status == 1 ? 0 : fail();
}

int gcm_encrypt(EVP_CIPHER_CTX *gcm, const char *nonce, Span associated, Span clear, char *out) {
    char *tag = out + clear.size;
    int written;
    bool is_well = EVP_CipherInit_ex(gcm, NULL, NULL, NULL, bytes_of(nonce), ENCRYPT) == 1 &&
                   feed(gcm, associated, NULL) && feed(gcm, clear, out) &&
                   EVP_CipherFinal_ex(gcm, (unsigned char *)tag, &written) == 1 &&
                   EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1;
    return is_well ? 0 : fail();
}

int gcm_decrypt(EVP_CIPHER_CTX *gcm, const char *nonce, Span associated, Span sealed, char *out) {
    Span text = {sealed.data, sealed.size - TAG_SIZE};
    unsigned char tag[TAG_SIZE];
    memcpy(tag, text.data + text.size, TAG_SIZE);
    if (EVP_CipherInit_ex(gcm, NULL, NULL, NULL, bytes_of(nonce), DECRYPT) != 1 ||
        !feed(gcm, associated, NULL) || !feed(gcm, text, out) ||
        EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) != 1) {
        return fail();
    }
    int written;
    if (EVP_CipherFinal_ex(gcm, tag, &written) != 1) {
        ERR_clear_error();
        return 0;
    }
    return 1;
}

static uint64_t swap_halves(uint64_t name) { return name << HALF_BITS | name >> HALF_BITS; }

int permute_name(EVP_CIPHER_CTX *ecb, uint64_t *name, bool backwards) {
    if (*name == 0) {
        return 0;
    }
    uint64_t halves = *name;
    for (int i = 0; i < ROUNDS; i++) {
        char block[BLOCK_SIZE] = {(char)(backwards ? ROUNDS - 1 - i : i)};
        store_big_endian(block + 1, HALF_SIZE, halves);
        if (!feed(ecb, (Span){block, BLOCK_SIZE}, block)) {
            return fail();
        }
        halves = swap_halves(halves) ^ load_big_endian(block, HALF_SIZE);
    }
    *name = swap_halves(halves);
    return 0;
}
