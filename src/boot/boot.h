// Who am I, and where are the others: the launcher's side of start-up. A process that no launcher
// started is a world of one. One thread at a time may call these, but any thread may get or
// abort.
#pragma once

#include "base/base.h"

enum { WEFT_BOOT_KEY = 32, WEFT_BOOT_VALUE = 256 }; // longest key and value, in bytes

typedef struct {
    int rank, size;
    int program;  // which of the launcher's programs this is (MPI_APPNUM), or -1
    int universe; // how many ranks could usefully run (MPI_UNIVERSE_SIZE), or -1
    bool movable; // it has a proxy (boot/proxy.h); so have all the ranks of its job, or none
    int lifeline; // a descriptor that hangs up when the launcher dies, or -1; never read it
} weft_boot;

int weft_boot_start(weft_boot *self);

// Publishes bytes under this rank's `key`, which is made of letters. Others see them after the
// next fence.
int weft_boot_put(const char *key, const void *value, size_t bytes);

// The same without the launcher, so that only this process can fetch them.
void weft_boot_remember(const char *key, const void *value, size_t bytes);

// Fetches what `rank` published. `*bytes` gives the room in `value`, and returns the length.
int weft_boot_get(int rank, const char *key, void *value, size_t *bytes);

// A barrier over the job. Until it is passed, `wait` (if not NULL) is called with a descriptor,
// and returns when that is readable. It may call weft_boot_get meanwhile.
int weft_boot_fence(void (*wait)(int descriptor));

// Tells the launcher that this rank ends in good order. It may then hang up the lifeline.
void weft_boot_finish(void);

// For a process that is about to exit with `status` without having joined its job. Hydra and srun
// would leave the other ranks waiting for it, so they are told to end the job.
void weft_boot_give_up(int status);

// The same once a child has joined the job over this process's PMI socket, and has gone.
void weft_boot_abort_for_child(int status);

// Ends the whole job with `status`.
_Noreturn void weft_boot_abort(int status);
