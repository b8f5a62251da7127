#include "checksum.h"

#ifdef HAVE_WIDE_CHECKSUMS
#pragma GCC target("avx2")

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_avx2(const char *data, size_t size) { return XXH3_64bits(data, size); }
#endif
