// What every part uses: C's basic types, compiler hints, small arithmetic, allocation and the
// clock.
#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define weft_likely(condition) __builtin_expect(!!(condition), 1)
#define weft_unlikely(condition) __builtin_expect(!!(condition), 0)
#define WEFT_INLINE static inline __attribute__((always_inline))
#define WEFT_NOINLINE __attribute__((noinline))
#define WEFT_COLD __attribute__((cold, noinline))
#define WEFT_PRINTF(position) __attribute__((format(printf, position, position + 1)))

// Each argument is evaluated once, so it may be a value that another process changes.
#define WEFT_MIN(a, b) WEFT_EITHER(a, <, b)
#define WEFT_MAX(a, b) WEFT_EITHER(a, >, b)
#define WEFT_EITHER(a, beats, b)                                                                   \
    ({                                                                                             \
        __typeof__(1 ? (a) : (b)) first_ = (a), second_ = (b);                                     \
        first_ beats second_ ? first_ : second_;                                                   \
    })

#define WEFT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WEFT_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum { WEFT_LINE = 64 }; // bytes in a cache line

static inline size_t weft_round_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}

// Spreads every bit of `value` over the result (the SplitMix64 finaliser).
static inline uint64_t weft_mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9u;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebu;
    return value ^ (value >> 31);
}

// Tells the core that it is in a spin loop.
static inline void weft_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// Asks for a cache line in a state in which it can be written. x86 compilers use the instruction
// only if told to, though every 64-bit processor accepts it.
static inline void weft_prefetch_to_write(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

// These never return NULL: with no memory for its own bookkeeping, a process cannot go on. Memory
// whose size a user asks for comes from malloc, and its lack is an ordinary error.
void *weft_alloc(size_t bytes);
void *weft_alloc_zero(size_t count, size_t size);
void *weft_resize(void *memory, size_t count, size_t size);
char *weft_copy_text(const char *text);
WEFT_PRINTF(1) char *weft_format(const char *format, ...);

// In a function whose arguments end with `format, ...`: prints them as snprintf would.
#define WEFT_PRINT_ARGUMENTS(text, room, format)                                                   \
    do {                                                                                           \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        vsnprintf(text, room, format, arguments_);                                                 \
        va_end(arguments_);                                                                        \
    } while (0)

// Declares a variable whose address is given to `function` when it goes out of scope.
#define WEFT_FREED_BY(function) __attribute__((cleanup(function)))

// Declares a pointer whose memory is freed when it goes out of scope. Initialise it.
#define WEFT_SCOPED WEFT_FREED_BY(weft_free_scoped)
static inline void weft_free_scoped(const void *pointer) {
    void *memory;
    memcpy(&memory, pointer, sizeof memory);
    free(memory);
}

// Takes a mutex until the end of the scope.
#define WEFT_HOLD(mutex)                                                                           \
    WEFT_FREED_BY(weft_unlock_scoped) __attribute__((unused)) pthread_mutex_t *held_ = (mutex);    \
    pthread_mutex_lock(held_)
static inline void weft_unlock_scoped(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

// Nanoseconds on the monotonic clock.
uint64_t weft_now(void);

// The time on that clock after so many seconds.
uint64_t weft_deadline(double seconds);

// What poll needs in order to wait for a deadline: 0 once it has passed, and -1 if it is zero.
int weft_milliseconds_until(uint64_t deadline);
