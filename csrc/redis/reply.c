#include "reply.h"

/* What a server appends to an error in a script, followed by the script's digest. */
static const char PLACE[] = " script: ";
enum { DIGEST_SIZE = 40 };

static const struct {
    const char *code;
    Failure failure;
} FAILURES[] = {
    {"ASK", FAILURE_TRANSIENT},         {"BUSY", FAILURE_TRANSIENT},
    {"CLUSTERDOWN", FAILURE_TRANSIENT}, {"ERR max number of clients", FAILURE_TRANSIENT},
    {"LOADING", FAILURE_TRANSIENT},     {"MASTERDOWN", FAILURE_TRANSIENT},
    {"MOVED", FAILURE_TRANSIENT},       {"NOREPLICAS", FAILURE_TRANSIENT},
    {"READONLY", FAILURE_TRANSIENT},    {"TRYAGAIN", FAILURE_TRANSIENT},
    {"DAMAGED", FAILURE_CORRUPT}, /* from our scripts */
    {"WRONGTYPE", FAILURE_CORRUPT},
};

static bool starts_with_word(const char *text, const char *word) {
    return strncmp(text, word, strlen(word)) == 0 && text[strlen(word)] == ' ';
}

bool reply_has_code(const redisReply *reply, const char *code) {
    if (reply->type != REDIS_REPLY_ERROR) {
        return false;
    }
    if (!starts_with_word(reply->str, "ERR Error running script")) {
        return starts_with_word(reply->str, code);
    }
    /* Before Redis 7, the error of a command in a script comes wrapped in another. */
    const char *inner = strstr(reply->str, code);
    return inner != NULL && starts_with_word(inner, code);
}

Failure reply_failure(const redisReply *error) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(FAILURES); i++) {
        if (reply_has_code(error, FAILURES[i].code)) {
            return FAILURES[i].failure;
        }
    }
    return FAILURE_PERMANENT;
}

int reply_fail(Call *call, const redisReply *reply) {
    if (reply->type != REDIS_REPLY_ERROR) {
        return call_fail(call, FAILURE_PERMANENT, "the server's reply has an unexpected form");
    }
    /* Where in which script it happened is of no use to the reader. */
    const char *place = strstr(reply->str, PLACE);
    while (place != NULL && strspn(place + strlen(PLACE), "0123456789abcdef") != DIGEST_SIZE) {
        place = strstr(place + 1, PLACE);
    }
    int size = (int)(place == NULL ? reply->len : (size_t)(place - reply->str));
    return call_fail(call, reply_failure(reply), "%.*s", size, reply->str);
}

Bytes reply_string(const redisReply *array, size_t index) {
    if (index >= reply_length(array) || array->element[index]->type != REDIS_REPLY_STRING) {
        return (Bytes){0};
    }
    return (Bytes){array->element[index]->str, array->element[index]->len};
}

bool reply_number(const redisReply *array, size_t index, int64_t *number) {
    if (index < reply_length(array) && array->element[index]->type == REDIS_REPLY_INTEGER) {
        *number = array->element[index]->integer;
        return true;
    }
    Bytes digits = reply_string(array, index);
    return take_decimal(&digits, number) && digits.size == 0;
}
