// Valgrind takes requests through rotations that add up to nothing on a real processor. They are
// written here so that the library is the same whether or not valgrind was there when it was built.
#include "base/memcheck.h"

enum { MAKE_MEMORY_DEFINED = ('M' << 24 | 'C' << 16) + 2 };

bool weft_under_memcheck;

// Zero unless memcheck has answered.
static uintptr_t request_defined(const void *start, size_t bytes) {
    uintptr_t words[6] = {MAKE_MEMORY_DEFINED, (uintptr_t)start, bytes};
#if defined(__x86_64__)
    uintptr_t answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                     "xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
    return answer;
#elif defined(__aarch64__)
    register uintptr_t answer __asm__("x3") = 0;
    register uintptr_t *request __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61;"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(request)
                     : "cc", "memory");
    return answer;
#else
    (void)words;
    return 0;
#endif
}

void weft_memcheck_define(const void *start, size_t bytes) {
    request_defined(start, bytes);
}

__attribute__((constructor)) static void find_memcheck(void) {
    weft_under_memcheck = request_defined(&weft_under_memcheck, sizeof weft_under_memcheck);
}
