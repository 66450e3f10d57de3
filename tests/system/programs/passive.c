// Rank 1 makes no MPI call while rank 0 puts long blocks in its window and gets them back. With
// an argument it does, for a provider that may refuse to take part.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "payload.h"
#include "window.h"

enum { BYTES = 5 << 20, FLAG = 16 << 10, ROUNDS = 3 };

static void put(const unsigned char *from, int bytes, int displacement, MPI_Win win) {
    MPI_Put(from, bytes, MPI_BYTE, 1, displacement, bytes, MPI_BYTE, win);
    MPI_Win_flush(1, win);
}

static void put_and_get(int round, MPI_Win win) {
    static unsigned char back[BYTES];
    unsigned char *block = make_payload(round, BYTES);
    put(block, BYTES, FLAG, win);
    MPI_Get(back, BYTES, MPI_BYTE, 1, FLAG, BYTES, MPI_BYTE, win);
    MPI_Win_flush(1, win);
    CHECK(!memcmp(block, back, BYTES));
    free(block);
}

int main(int count, char **words) {
    (void)words;
    static unsigned char ones[FLAG];
    join_job(MPI_THREAD_SINGLE);
    unsigned char *memory;
    MPI_Win win;
    MPI_Win_allocate(FLAG + BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    memset(memory, 0, FLAG);
    MPI_Win_lock_all(0, win);
    // Over a network, the first access needs the target's help.
    if (rank == 0)
        put_and_get(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        for (int round = 1; round <= ROUNDS; round++)
            put_and_get(round, win);
        put(memset(ones, 1, FLAG), FLAG, 0, win);
    } else {
        while (!*(volatile unsigned char *)memory)
            count > 1 ? MPI_Win_sync(win) : usleep(1000);
        MPI_Win_sync(win);
        unsigned char *block = make_payload(ROUNDS, BYTES);
        CHECK(!memcmp(block, memory + FLAG, BYTES));
        free(block);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
