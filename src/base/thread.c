#include "base/thread.h"

#include <link.h>
#include <pthread.h>

enum { STACK_BYTES = 8 << 20 };

static int add_local_storage(struct dl_phdr_info *object, size_t size, void *total) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz;
    return 0;
}

// The C library takes the program's thread-local storage out of each stack.
int weft_thread_create(pthread_t *thread, void *(*function)(void *), void *argument) {
    size_t bytes = STACK_BYTES;
    dl_iterate_phdr(add_local_storage, &bytes);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    int error = pthread_create(thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return error;
}
