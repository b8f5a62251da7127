#include "checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Up to this size XXH3 uses no vectors. */
enum { SHORT_INPUT = 240 };
/* Waking the widest units slows some processors for a while, which a small frame cannot repay. */
enum { LONG_INPUT = 16 << 10 };

uint64_t checksum(const char *data, size_t size) {
#ifdef HAVE_WIDE_CHECKSUMS
    if (size > LONG_INPUT && __builtin_cpu_supports("avx512f")) {
        return checksum_avx512(data, size);
    }
    if (size > SHORT_INPUT && __builtin_cpu_supports("avx2")) {
        return checksum_avx2(data, size);
    }
#endif
    return XXH3_64bits(data, size);
}
