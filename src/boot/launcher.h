// One way of talking to a launcher. The functions are those of boot.h.
#pragma once

#include "boot/boot.h"

typedef struct {
    int (*start)(weft_boot *self);
    int (*put)(const char *key, const void *value, size_t bytes);
    int (*get)(int rank, const char *key, void *value, size_t *bytes);
    int (*fence)(void (*wait)(int descriptor)); // `wait` is never NULL
    void (*finish)(void);
    void (*abort)(int status);
} weft_launcher;

extern const weft_launcher weft_launcher_pmi, weft_launcher_proxy;
