#include "checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Up to this size XXH3 uses no vectors. */
enum { SHORT_INPUT = 240 };

uint64_t checksum(const char *data, size_t size) {
#ifdef HAVE_CHECKSUM_AVX2
    if (size > SHORT_INPUT && __builtin_cpu_supports("avx2")) {
        return checksum_avx2(data, size);
    }
#endif
    return XXH3_64bits(data, size);
}
