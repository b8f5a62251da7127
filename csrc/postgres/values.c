#include "values.h"

/* An array's header is five 32-bit words: dimensions, flags, element type, length, first index. */
enum { WORD = 4, ELEMENT_AT = 8, LENGTH_AT = 12, FIRST_INDEX_AT = 16, ARRAY_HEADER_SIZE = 20 };
enum { SPARE_BYTES = 64 };

static void extend(Parameters *self, int index, const char *data, size_t size) {
    size_t used = (size_t)self->sizes[index], needed = used + size;
    if (self->out_of_memory) {
        return;
    }
    if (self->values[index] == NULL || needed > self->capacities[index]) {
        size_t capacity = needed + used + SPARE_BYTES;
        char *grown = needed > INT_MAX ? NULL : PyMem_RawRealloc(self->values[index], capacity);
        if (grown == NULL) {
            self->out_of_memory = true;
            return;
        }
        self->values[index] = grown;
        self->capacities[index] = capacity;
    }
    memcpy(self->values[index] + used, data, size);
    self->sizes[index] = (int)needed;
    self->total_size += size;
}

void add_bytes(Parameters *self, Type type, Bytes bytes) {
    assert(self->count < MAX_PARAMETERS);
    int index = self->count++;
    self->types[index] = type;
    if (bytes.data != NULL) {
        extend(self, index, bytes.data, bytes.size);
    }
}

void add_number(Parameters *self, int64_t number) {
    char bytes[sizeof number];
    store_big_endian(bytes, sizeof bytes, (uint64_t)number);
    add_bytes(self, TYPE_BIGINT, (Bytes){bytes, sizeof bytes});
}

int add_array(Parameters *self, Type element) {
    char header[ARRAY_HEADER_SIZE] = {0};
    store_big_endian(header, WORD, 1);
    store_big_endian(header + ELEMENT_AT, WORD, element);
    store_big_endian(header + FIRST_INDEX_AT, WORD, 1);
    Type type = element == TYPE_BYTEA  ? TYPE_BYTEA_ARRAY
                : element == TYPE_TEXT ? TYPE_TEXT_ARRAY
                                       : TYPE_BIGINT_ARRAY;
    add_bytes(self, type, (Bytes){header, sizeof header});
    return self->count - 1;
}

void push_bytes(Parameters *self, int array, Bytes bytes) {
    char size[WORD];
    store_big_endian(size, WORD, bytes.data == NULL ? UINT32_MAX : bytes.size);
    extend(self, array, size, WORD);
    if (bytes.data != NULL) {
        extend(self, array, bytes.data, bytes.size);
    }
    if (!self->out_of_memory) {
        char *length = self->values[array] + LENGTH_AT;
        store_big_endian(length, WORD, load_big_endian(length, WORD) + 1);
    }
}

void push_number(Parameters *self, int array, int64_t number) {
    char bytes[sizeof number];
    store_big_endian(bytes, sizeof bytes, (uint64_t)number);
    push_bytes(self, array, (Bytes){bytes, sizeof bytes});
}

void parameters_free(Parameters *self) {
    for (int i = 0; i < self->count; i++) {
        PyMem_RawFree(self->values[i]);
    }
}

Bytes field_bytes(const PGresult *result, int row, int column) {
    return (Bytes){PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
}

int64_t field_number(const PGresult *result, int row, int column) {
    Bytes field = field_bytes(result, row, column);
    return (int64_t)load_big_endian(field.data, (int)field.size);
}
