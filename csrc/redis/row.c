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

bool parse_lease(Bytes field, int64_t now_ms, int64_t *left_ms) {
    int64_t step, written_ms, lease_ms, age_ms;
    return take_decimal(&field, &step) && take_decimal(&field, &written_ms) &&
           take_decimal(&field, &lease_ms) &&
           !__builtin_sub_overflow(now_ms, written_ms, &age_ms) &&
           !__builtin_sub_overflow(lease_ms, Py_MAX(age_ms, 0), left_ms);
}
