// Threads of Weft's own.
#pragma once

#include <pthread.h>

// As pthread_create, but the stack's size does not follow `ulimit -s`. Batch systems and users of
// Fortran raise that to all the memory that there is, which a second stack cannot also have.
int weft_thread_create(pthread_t *thread, void *(*function)(void *), void *argument);
