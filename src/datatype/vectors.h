// For loops that are compiled once for each instruction set, of which one is chosen at run time.
// Including this turns the compiler's vectoriser on for the rest of the file.
#pragma once

// The width of the widest vectors that may be used: 128, 256 or 512. weft_kernels_choose sets it.
extern int weft_vector_bits;

#define WEFT_TARGET_baseline
#ifdef __x86_64__
#define WEFT_TARGET_avx2 __attribute__((target("avx2")))
#define WEFT_TARGET_avx512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi2")))
#else
#define WEFT_TARGET_avx512 // for code that is never chosen here
#endif

// Stands before a loop whose iterations are independent, though the compiler cannot know it.
#ifdef __clang__
#define WEFT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" // SSE2 has no vector form of some loops
#else
#define WEFT_INDEPENDENT _Pragma("GCC ivdep")
#pragma GCC optimize("vect-cost-model=dynamic", "tree-vectorize")
#endif
