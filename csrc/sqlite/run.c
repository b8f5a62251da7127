#include "run.h"

enum { SQL, PARAMETERS }; /* a request */
enum { NAME, VALUE };     /* a parameter */

/* NULL if there is no parameter of that name. */
static const Value *find_parameter(const Value *parameters, const char *name) {
    for (size_t i = 0; name != NULL && i < parameters->count; i++) {
        const char *candidate = value_at(&parameters->items[i], NAME)->bytes.data;
        if (candidate != NULL && strcmp(candidate, name + 1) == 0) {
            return value_at(&parameters->items[i], VALUE);
        }
    }
    return NULL;
}

static int bind_all(Call *call, sqlite3_stmt *statement, const Value *parameters) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const Value *value = find_parameter(parameters, sqlite3_bind_parameter_name(statement, i));
        if (value == NULL || value->kind == VALUE_TUPLE) {
            return call_refuse_request(call);
        }
        Bytes bytes = value->bytes;
        int code = value->kind == VALUE_NUMBER ? sqlite3_bind_int64(statement, i, value->number)
                   : value->kind == VALUE_BYTES
                       ? sqlite3_bind_blob64(statement, i, bytes.data, bytes.size, SQLITE_STATIC)
                       : sqlite3_bind_text64(statement, i, bytes.data, bytes.size, SQLITE_STATIC,
                                             SQLITE_UTF8);
        if (code != SQLITE_OK) {
            return call_fail(call, FAILURE_PERMANENT, "%s", sqlite3_errstr(code));
        }
    }
    return 0;
}

static int take_column(Sqlite *self, Call *call, sqlite3_stmt *statement, int index, Pile *rows) {
    int type = sqlite3_column_type(statement, index);
    Value value = {VALUE_NULL};
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
        value = (Value){VALUE_NUMBER, .number = sqlite3_column_int64(statement, index)};
    } else if (type != SQLITE_NULL) {
        value.kind = type == SQLITE_TEXT ? VALUE_TEXT : VALUE_BYTES;
        if (column_bytes(self, call, statement, index, &value) < 0) {
            return -1;
        }
    }
    return results_add(call, rows, value);
}

static int take_row(Sqlite *self, Call *call, sqlite3_stmt *statement, Pile *rows) {
    int count = sqlite3_column_count(statement);
    int status = results_add(call, rows, (Value){VALUE_TUPLE, .count = (size_t)count});
    for (int i = 0; status == 0 && i < count; i++) {
        status = take_column(self, call, statement, i, rows);
    }
    return status;
}

static int run_request(Sqlite *self, Call *call, const Value *request, Pile *rows) {
    const char *sql = value_at(request, SQL)->bytes.data;
    if (sql == NULL) {
        return call_refuse_request(call);
    }
    sqlite3_stmt *statement = prepare_text(self, call, sql);
    if (statement == NULL || bind_all(call, statement, value_at(request, PARAMETERS)) < 0) {
        return -1;
    }
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        if (take_row(self, call, statement, rows) < 0) {
            sqlite3_reset(statement);
            return -1;
        }
    }
    return finish(self, call, statement, code);
}

int sqlite_run(void *state, Call *call, const Value *requests, Pile *results) {
    const char *first = value_at(value_at(requests, 0), SQL)->bytes.data;
    bool writes = first != NULL && strncmp(first, "SELECT", strlen("SELECT")) != 0;
    int status = enter(state, call, writes);
    for (size_t i = 0; status == 0 && i < requests->count; i++) {
        status = run_request(state, call, &requests->items[i], results);
    }
    return leave(state, writes, status);
}
