// What newer systems have a call for, in a form that works with glibc 2.28 on Linux 4.18.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/types.h>

// Kernels before 5.14 answer EINVAL.
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

// The kernel's number for the calling thread.
pid_t weft_thread_id(void);

// Close every descriptor from `first` up, at once or at the next exec. Both may follow a fork.
void weft_close_from(int first);
void weft_close_on_exec_from(int first);

// Defines a static condition variable for weft_condition_wait_until.
#define WEFT_TIMED_CONDITION(name)                                                                 \
    static pthread_cond_t name;                                                                    \
    __attribute__((constructor)) static void prepare_##name(void) {                                \
        weft_condition_init(&(name));                                                              \
    }                                                                                              \
    static pthread_cond_t name

// Makes a condition variable that keeps time by the clock of weft_now.
void weft_condition_init(pthread_cond_t *condition);

// As pthread_cond_timedwait, with a deadline from weft_deadline.
int weft_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);
