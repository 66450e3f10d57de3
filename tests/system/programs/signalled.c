// signalled FOLDER: makes a file there named after its rank, waits for SIGUSR1, and prints how many
// have come by the time that any copy would have.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t count;

static void count_signal(int number) {
    (void)number;
    count++;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && !chdir(argv[1]));
    signal(SIGUSR1, count_signal);
    fclose(fopen(getenv("PMI_RANK"), "w"));
    while (!count)
        usleep(10000);
    for (int i = 0; i < 50; i++)
        usleep(10000);
    printf("%d\n", (int)count);
    return 0;
}
