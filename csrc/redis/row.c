/* The field "<step> <written at> <lease in ms> <owner>". The lease counts from that write, so a
 * renewal makes it longer. */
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

bool parse_row(Bytes field, int64_t now_ms, Row *row) {
    int64_t lease_ms, age_ms;
    if (!take_decimal(&field, &row->step) || !take_decimal(&field, &row->written_ms) ||
        !take_decimal(&field, &lease_ms)) {
        return false;
    }
    row->owner = field;
    return !__builtin_sub_overflow(now_ms, row->written_ms, &age_ms) &&
           !__builtin_sub_overflow(lease_ms, Py_MAX(age_ms, 0), &row->lease_left_ms);
}
