/* What a server's replies mean. Nothing here trusts a reply to have the expected shape. */
#ifndef YAAB_REDIS_REPLY_H
#define YAAB_REDIS_REPLY_H

#include "text.h"

#include <hiredis/hiredis.h>

/* Whether the reply is an error that starts with `code`, also from inside a script. */
bool reply_has_code(const redisReply *reply, const char *code);

/* What kind of failure an error is. */
Failure reply_failure(const redisReply *error);

/* Fails with the error's own words, or as a reply of the wrong shape if it is no error. */
int reply_fail(Call *call, const redisReply *reply);

/* 0 for what is no array. */
static inline size_t reply_length(const redisReply *reply) {
    return reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

/* An item of an array. Its data is NULL if there is none, or it is no string. */
Bytes reply_string(const redisReply *array, size_t index);

/* An item of an array, as a number or as its digits. */
bool reply_number(const redisReply *array, size_t index, int64_t *number);

#endif
