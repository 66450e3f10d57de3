#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 1024 };

static _Thread_local char latest[MESSAGE_BYTES];

void (*weft_panic_handler)(const char *message);

int weft_fail(int kind, const char *format, ...) {
    char message[MESSAGE_BYTES];
    WEFT_PRINT_ARGUMENTS(message, sizeof message, format);
    memcpy(latest, message, strlen(message) + 1);
    return kind;
}

const char *weft_error_text(void) {
    return latest;
}

void weft_panic(const char *format, ...) {
    char message[MESSAGE_BYTES];
    WEFT_PRINT_ARGUMENTS(message, sizeof message, format);
    if (weft_panic_handler)
        weft_panic_handler(message);
    fprintf(stderr, "weft: %s\n", message);
    abort();
}
