// one_sided allocated|heap
//
// Rank 0 puts 300,000 bytes in rank 1, gets 200,000 from rank 2 and adds 100,000 to rank 3, and
// then the same with a ten-thousandth of each. It prints the module that it used for each of them.
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"
#include "window.h"

enum { BYTES = 300000 };

int main(int count, char **words) {
    static char buffer[BYTES];
    CHECK_EQ(count, 2);
    join_job(MPI_THREAD_SINGLE);
    char *memory = buffer;
    MPI_Win win;
    if (!strcmp(words[1], "heap"))
        MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    else
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    for (int unit = 100000; unit >= 10 && rank == 0; unit /= 10000) {
        MPI_Win_lock_all(0, win);
        MPI_Put(buffer, 3 * unit, MPI_BYTE, 1, 0, 3 * unit, MPI_BYTE, win);
        MPI_Accumulate(buffer, unit, MPI_BYTE, 3, 0, unit, MPI_BYTE, MPI_BOR, win);
        MPI_Win_flush_all(win);
        MPI_Get(buffer, 2 * unit, MPI_BYTE, 2, 0, 2 * unit, MPI_BYTE, win);
        MPI_Win_unlock_all(win);
    }
    const weft_window *own = WEFT_CONTAINER(weft_windows.next, weft_window, member);
    for (int target = 1; target < ranks && rank == 0; target++)
        puts(own->targets[target]->module->module.name);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
