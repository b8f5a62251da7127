#include "run.h"

enum { SQL, PARAMETERS }; /* a request */

static void add_tuple(Parameters *in, const Value *tuple) {
    ValueKind kind = value_at(tuple, 0)->kind;
    int array = add_array(in, kind == VALUE_NUMBER ? TYPE_BIGINT
                              : kind == VALUE_TEXT ? TYPE_TEXT
                                                   : TYPE_BYTEA);
    for (const Value *item = tuple->items; item < tuple->items + tuple->count; item++) {
        if (item->kind == VALUE_NUMBER) {
            push_number(in, array, item->number);
        } else {
            push_bytes(in, array, item->bytes);
        }
    }
}

static void add_value(Parameters *in, const Value *value) {
    if (value->kind == VALUE_TUPLE) {
        add_tuple(in, value);
    } else if (value->kind == VALUE_NUMBER) {
        add_number(in, value->number);
    } else {
        add_bytes(in, TYPE_INFERRED, value->bytes);
    }
}

static Value field_value(const PGresult *rows, int row, int column) {
    if (PQgetisnull(rows, row, column)) {
        return (Value){VALUE_NULL};
    }
    switch (PQftype(rows, column)) {
    case TYPE_BOOLEAN:
    case TYPE_BIGINT:
        return (Value){VALUE_NUMBER, .number = field_number(rows, row, column)};
    case TYPE_INTEGER:
        return (Value){VALUE_NUMBER, .number = (int32_t)field_number(rows, row, column)};
    case TYPE_TEXT:
        return (Value){VALUE_TEXT, .bytes = field_bytes(rows, row, column)};
    default:
        return (Value){VALUE_BYTES, .bytes = field_bytes(rows, row, column)};
    }
}

static int take_rows(Call *call, const PGresult *rows, Pile *results) {
    int status = 0, width = PQnfields(rows), count = PQntuples(rows);
    for (int row = 0; status == 0 && row < count; row++) {
        status = results_add(call, results, (Value){VALUE_TUPLE, .count = (size_t)width});
        for (int column = 0; status == 0 && column < width; column++) {
            status = results_add(call, results, field_value(rows, row, column));
        }
    }
    return status;
}

static int take_notifications(Session *session, Call *call, Pile *results) {
    if (session_receive(session, call) < 0) {
        return -1;
    }
    Value socket = {VALUE_NUMBER, .number = PQsocket(session->connection)};
    int status = results_add(call, results, socket);
    PGnotify *notification;
    while (status == 0 && (notification = PQnotifies(session->connection)) != NULL) {
        Bytes payload = {notification->extra, strlen(notification->extra)};
        status = results_add(call, results, (Value){VALUE_BYTES, .bytes = payload});
        PQfreemem(notification);
    }
    return status;
}

static int run_request(Session *session, Call *call, const Value *request, Pile *results) {
    if (is_word(request, "heard")) {
        return take_notifications(session, call, results);
    }
    const char *sql = value_at(request, SQL)->bytes.data;
    const Value *parameters = value_at(request, PARAMETERS);
    if (sql == NULL || parameters->count > MAX_PARAMETERS) {
        return call_refuse_request(call);
    }
    if (parameters->kind == VALUE_NULL) {
        return session_launch(session, call, sql);
    }
    Parameters in = {0};
    for (size_t i = 0; i < parameters->count; i++) {
        add_value(&in, &parameters->items[i]);
    }
    PGresult *rows = session_query(session, call, sql, &in);
    int status = rows == NULL ? -1 : take_rows(call, rows, results);
    PQclear(rows);
    return status;
}

int postgres_run(void *state, Call *call, const Value *requests, Pile *results) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < requests->count; i++) {
        status = run_request(state, call, &requests->items[i], results);
    }
    return status;
}
