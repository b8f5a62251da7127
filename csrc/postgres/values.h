/* Parameters and result fields in Postgres's binary format. Nothing here needs the GIL. */
#ifndef YAAB_POSTGRES_VALUES_H
#define YAAB_POSTGRES_VALUES_H

#include "../store/backend.h"

#include <libpq-fe.h>

/* The server's ids for these types never change. */
typedef enum {
    TYPE_INFERRED = 0, /* by the server, from the statement */
    TYPE_BOOLEAN = 16,
    TYPE_BYTEA = 17,
    TYPE_BIGINT = 20,
    TYPE_INTEGER = 23,
    TYPE_TEXT = 25,
    TYPE_BYTEA_ARRAY = 1001,
    TYPE_TEXT_ARRAY = 1009,
    TYPE_BIGINT_ARRAY = 1016,
} Type;

enum { MAX_PARAMETERS = 17 };

/* Start from all zeros. Everything that is added is copied. */
typedef struct {
    int count;
    size_t total_size;
    bool out_of_memory; /* checked once, when they are sent */
    Oid types[MAX_PARAMETERS];
    char *values[MAX_PARAMETERS];
    int sizes[MAX_PARAMETERS];
    size_t capacities[MAX_PARAMETERS];
} Parameters;

/* These add a parameter. Bytes whose data is NULL become SQL's NULL. */
void add_bytes(Parameters *self, Type type, Bytes bytes);
void add_number(Parameters *self, int64_t number);

/* Adds an empty array, and returns which parameter it is. Its items may be NULL too. */
int add_array(Parameters *self, Type element);
void push_bytes(Parameters *self, int array, Bytes bytes);
void push_number(Parameters *self, int array, int64_t number);

void parameters_free(Parameters *self);

/* Borrowed from `result`. A NULL is empty. */
Bytes field_bytes(const PGresult *result, int row, int column);
/* A boolean or an integer of any width that is not negative, or any bigint. A NULL is 0. */
int64_t field_number(const PGresult *result, int row, int column);

#endif
