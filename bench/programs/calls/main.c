// calls [multiple]
//
// Times the cases of a plan, with MPI_THREAD_MULTIPLE if asked. It runs unchanged on every MPI.
#include "harness.h"

static const struct named_step families[] = {
    {"fortran", time_fortran}, {"threads", time_threads}, {"object", time_object},
    {"p2p", time_messages},    {"coll", time_collective}, {"rma", time_window},
    {"type", time_datatype},   {"op", time_operation},
};

int main(int count, char **words) {
    int wanted = count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&count, &words, wanted, &provided);
    if (provided < wanted)
        MPI_Abort(MPI_COMM_WORLD, 2);
    open_plan();
    while (next_case())
        find_step(families, COUNT_OF(families))();
    MPI_Finalize();
    return 0;
}
