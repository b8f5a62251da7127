/* XXH3, with the widest instructions that this processor has. */
#ifndef YAAB_CHECKSUM_H
#define YAAB_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

uint64_t checksum(const char *data, size_t size);

/* xxHash picks its instructions when it is compiled, and only GCC can widen them for one file. */
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
#define HAVE_WIDE_CHECKSUMS
uint64_t checksum_avx2(const char *data, size_t size);
uint64_t checksum_avx512(const char *data, size_t size);
#endif

#endif
