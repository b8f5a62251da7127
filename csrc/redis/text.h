/* A growing run of bytes. Once an allocation fails it ignores additions, so that whoever uses the
 * bytes checks `failed` once. All zeros is an empty text. */
#ifndef YAAB_REDIS_TEXT_H
#define YAAB_REDIS_TEXT_H

#include "../store/backend.h"

#define LITERAL(string) ((Bytes){string, sizeof(string) - 1})
/* An array and its length, as two arguments. */
#define BYTES_LIST(...) (Bytes[]){__VA_ARGS__}, sizeof((Bytes[]){__VA_ARGS__}) / sizeof(Bytes)

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} Text;

typedef struct {
    char digits[20];
} Digits;

/* The result points into `room`. */
Bytes decimal(Digits *room, int64_t number);

/* Takes a number from the front of `bytes`, and the space after it if there is one. */
bool take_decimal(Bytes *bytes, int64_t *number);

int compare_bytes(Bytes left, Bytes right);

void text_add(Text *text, Bytes bytes);

/* The line that starts an array ('*') or a string ('$') in Redis's protocol. */
void text_add_header(Text *text, char kind, size_t size);

/* One word of a command, joined from `parts`. */
void text_add_word(Text *text, const Bytes *parts, size_t count);

/* Keeps the memory for the next use, unless it is a lot. */
void text_clear(Text *text);
void text_free(Text *text);

static inline Bytes bytes_of(const char *string) { return (Bytes){string, strlen(string)}; }

static inline int out_of_memory(Call *call) {
    call_fail(call, FAILURE_MEMORY, "out of memory");
    return -1;
}

#endif
