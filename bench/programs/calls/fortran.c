// Cases whose calls are made from Fortran (fortran_calls.f90): fortran.PATTERN
#include "harness.h"

void fortran_ping_pong(double *sent, double *received, int count, int partner, int sends);
void fortran_exchange(double *sent, double *received, int count, int source, int destination);
void fortran_allreduce(double *values, int count);
void fortran_bcast(double *values, int count, int root);
void fortran_alltoall(double *sent, double *received, int count);

static void send_to(int partner) {
    write_ramp(out, length, start_of(rank));
    fortran_ping_pong(out, in, length, partner, true);
}

static void ping_pong(void) {
    int partner = rank ^ 1;
    if (rank < partner)
        send_to(partner);
    fortran_ping_pong(out, in, length, partner, false);
    read_ramp(in, length, start_of(partner));
    if (rank > partner)
        send_to(partner);
}

static void exchange(void) {
    write_ramp(out, length, start_of(rank));
    fortran_exchange(out, in, length, left, right);
    read_ramp(in, length, start_of(left));
}

static void allreduce(void) {
    write_ramp(in, length, start_of(rank));
    fortran_allreduce(in, length);
    read_ramp(in, length, start_of(ranks - 1));
}

static void bcast(void) {
    int root = (int)(step_number % ranks);
    if (rank == root)
        write_ramp(in, length, start_of(rank));
    fortran_bcast(in, length, root);
    if (rank != root)
        read_ramp(in, length, start_of(root));
}

static void alltoall(void) {
    write_ramp(out, ranks * length, start_of(rank));
    fortran_alltoall(out, in, length);
    for (int i = 0; i < ranks; i++)
        read_ramp(in + i * length, length, start_of(i) + rank * length);
}

void time_fortran(void) {
    static const struct named_step steps[] = {
        {"pingpong", ping_pong}, {"exchange", exchange}, {"allreduce", allreduce},
        {"bcast", bcast},        {"alltoall", alltoall},
    };
    make_buffers((size_t)ranks * (size_t)length);
    measure(find_step(steps, COUNT_OF(steps)));
}
