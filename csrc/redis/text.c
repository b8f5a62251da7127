#include "text.h"

enum { KEPT_CAPACITY = 1 << 20 };

Bytes decimal(Digits *room, int64_t number) {
    char *end = room->digits + sizeof room->digits, *start = end;
    uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--start = (char)('0' + left % 10);
        left /= 10;
    } while (left > 0);
    if (number < 0) {
        *--start = '-';
    }
    return (Bytes){start, (size_t)(end - start)};
}

bool take_decimal(Bytes *bytes, int64_t *number) {
    bool negative = bytes->size > 0 && bytes->data[0] == '-';
    size_t at = negative;
    for (*number = 0; at < bytes->size && bytes->data[at] != ' '; at++) {
        int digit = bytes->data[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? -digit : digit, number)) {
            return false;
        }
    }
    if (at == (size_t)negative) {
        return false;
    }
    at += at < bytes->size;
    *bytes = (Bytes){bytes->data + at, bytes->size - at};
    return true;
}

int compare_bytes(Bytes left, Bytes right) {
    int order = memcmp(left.data, right.data, Py_MIN(left.size, right.size));
    return order != 0 ? order : (left.size > right.size) - (left.size < right.size);
}

void text_add(Text *text, Bytes bytes) {
    if (text->failed || bytes.size == 0) {
        return;
    }
    size_t needed = text->size + bytes.size;
    if (needed > text->capacity) {
        size_t capacity = needed + text->size / 2 + 256;
        char *data = PyMem_RawRealloc(text->data, capacity);
        if (data == NULL) {
            text->failed = true;
            return;
        }
        text->data = data;
        text->capacity = capacity;
    }
    memcpy(text->data + text->size, bytes.data, bytes.size);
    text->size = needed;
}

void text_add_header(Text *text, char kind, size_t size) {
    Digits room;
    text_add(text, (Bytes){&kind, 1});
    text_add(text, decimal(&room, (int64_t)size));
    text_add(text, LITERAL("\r\n"));
}

void text_add_word(Text *text, const Bytes *parts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    text_add_header(text, '$', size);
    for (size_t i = 0; i < count; i++) {
        text_add(text, parts[i]);
    }
    text_add(text, LITERAL("\r\n"));
}

void text_clear(Text *text) {
    if (text->failed || text->capacity > KEPT_CAPACITY) {
        text_free(text);
    }
    text->size = 0;
}

void text_free(Text *text) {
    PyMem_RawFree(text->data);
    *text = (Text){0};
}
