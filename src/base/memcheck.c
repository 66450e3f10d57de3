#include "base/memcheck.h"

#include "base/valgrind.h"

bool weft_under_memcheck;

void weft_memcheck_define(const void *start, size_t bytes) {
    weft_valgrind_request(WEFT_MEMCHECK_DEFINE, start, bytes);
}

// Valgrind's other tools do not answer this request.
__attribute__((constructor)) static void find_memcheck(void) {
    weft_under_memcheck = weft_valgrind_request(WEFT_MEMCHECK_DEFINE, &weft_under_memcheck,
                                                sizeof weft_under_memcheck);
}
