// A function marked EDGEAD_WIDE_LOOPS is also compiled for AVX2, and the processor picks at load.
// Without FMA, both versions round alike.
#pragma once

#include <cstdlib>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define EDGEAD_WIDE_LOOPS __attribute__((target_clones("avx2", "default")))
#else
#define EDGEAD_WIDE_LOOPS
#endif
