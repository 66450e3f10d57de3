// Preloaded into another launcher, this lets it bind ranks to a machine that is only described. A
// process's binding is written to the file $BINDINGS/PID, in place of being given to the kernel.
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int sched_setaffinity(pid_t process, size_t bytes, const cpu_set_t *set) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", getenv("BINDINGS"), process ? process : getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (size_t processor = 0; processor < bytes * CHAR_BIT; processor++) {
        if (CPU_ISSET_S(processor, bytes, set))
            dprintf(file, "%zu ", processor);
    }
    return close(file);
}

int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *set) {
    (void)process;
    memset(set, 0xff, bytes);
    return 0;
}
