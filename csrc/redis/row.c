/* The field "<step> <written at> <lease in ms> <owner>". Scripts store it without looking in. */
#include "redis.h"

void add_row(Batch *batch, const Write *write, int64_t now_ms) {
    Digits rooms[3];
    Bytes space = LITERAL(" ");
    Bytes parts[] = {
        decimal(&rooms[0], write->step),
        space,
        decimal(&rooms[1], now_ms),
        space,
        decimal(&rooms[2], write->lease_ms),
        space,
        write->owner,
    };
    batch_add(batch, parts, Py_ARRAY_LENGTH(parts));
}

bool parse_row(Bytes field, int64_t now_ms, ThreadRow *row) {
    ThreadRow parsed = *row;
    int64_t lease_ms, age_ms;
    if (!take_decimal(&field, &parsed.step) || !take_decimal(&field, &parsed.updated_ms) ||
        !take_decimal(&field, &lease_ms) ||
        __builtin_sub_overflow(now_ms, parsed.updated_ms, &age_ms) ||
        __builtin_sub_overflow(lease_ms, Py_MAX(age_ms, 0), &parsed.lease_left_ms)) {
        return false;
    }
    parsed.owner = field;
    *row = parsed;
    return true;
}
