// A line for each module. In each slot, the first that can serve is the one used when no rule says
// otherwise.
#include "modules/modules.h"

#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/progress.h"
#include "engine/p2p/match.h"
#include "engine/rma/rma.h"
#include "modules/batch/driver.h"
#include "modules/rma/wire.h"

// Adds the module that is defined as `const TYPE SYMBOL`, unless the build leaves it out
// (choose.cmake). The compiler decides that test, so nothing then refers to the module.
#define ADD(slot, type, symbol)                                                                    \
    do {                                                                                           \
        extern const type symbol;                                                                  \
        if (!__builtin_strstr(WEFT_LEFT_OUT, " " #symbol " "))                                     \
            weft_slot_add(&(slot), &(symbol).module);                                              \
    } while (0)
#define MODULE(type, folder, name) ADD(weft_##folder##_slot, type, weft_##folder##_##name)
#define ALGORITHM(kind, folder, name)                                                              \
    ADD(weft_collective_slots[WEFT_##kind], weft_algorithm, weft_##folder##_##name)

void weft_modules_register(void) {
    if (weft_slot_count)
        return;
    // `eager` stays first: weft_send_short stands in for the first module.
    MODULE(weft_protocol, protocol, eager);
    MODULE(weft_protocol, protocol, rendezvous);
    MODULE(weft_protocol, protocol, single_copy);
    MODULE(weft_protocol, protocol, rdma);

    MODULE(weft_flow, flow, credit);
    MODULE(weft_flow, flow, none);

    // `none` stays first: in a frame, position zero means no filter.
    MODULE(weft_filter, filter, none);
    MODULE(weft_filter, filter, checksum);
    MODULE(weft_filter, filter, compress);

    MODULE(weft_reliability, reliability, none);
    MODULE(weft_reliability, reliability, retransmit);

    MODULE(weft_transport, transport, self);
    MODULE(weft_transport, transport, shm);
    MODULE(weft_transport, transport, tcp);
    MODULE(weft_transport, transport, udp);
    MODULE(weft_transport, transport, ofi);

    MODULE(weft_rma, rma, messages);
    MODULE(weft_rma, rma, direct);
    MODULE(weft_rma, rma, rdma);
    MODULE(weft_rma, rma, cross_memory);

    MODULE(weft_matcher, match, hash);
    MODULE(weft_matcher, match, linear);

    MODULE(weft_wait_strategy, wait, adaptive);
    MODULE(weft_wait_strategy, wait, spin);
    MODULE(weft_wait_strategy, wait, sleep);

    ALGORITHM(BARRIER, barrier, dissemination);
    ALGORITHM(BARRIER, barrier, binomial);
    ALGORITHM(BARRIER, barrier, direct);
    ALGORITHM(BARRIER, barrier, hierarchical);
    ALGORITHM(BARRIER, barrier, nested);

    ALGORITHM(BCAST, bcast, binomial);
    ALGORITHM(BCAST, bcast, scatter_ring);
    ALGORITHM(BCAST, bcast, linear);
    ALGORITHM(BCAST, bcast, direct);
    ALGORITHM(BCAST, bcast, hierarchical);
    ALGORITHM(BCAST, bcast, nested);

    ALGORITHM(REDUCE, reduce, binomial);
    ALGORITHM(REDUCE, reduce, halving);
    ALGORITHM(REDUCE, reduce, linear);
    ALGORITHM(REDUCE, reduce, direct);
    ALGORITHM(REDUCE, reduce, direct_ring);
    ALGORITHM(REDUCE, reduce, direct_scatter);
    ALGORITHM(REDUCE, reduce, hierarchical);
    ALGORITHM(REDUCE, reduce, nested);

    ALGORITHM(ALLREDUCE, allreduce, recursive_doubling);
    ALGORITHM(ALLREDUCE, allreduce, halving);
    ALGORITHM(ALLREDUCE, allreduce, ring);
    ALGORITHM(ALLREDUCE, allreduce, reduce_bcast);
    ALGORITHM(ALLREDUCE, allreduce, direct);
    ALGORITHM(ALLREDUCE, allreduce, direct_ring);
    ALGORITHM(ALLREDUCE, allreduce, direct_scatter);
    ALGORITHM(ALLREDUCE, allreduce, hierarchical);
    ALGORITHM(ALLREDUCE, allreduce, nested);

    ALGORITHM(REDUCE_SCATTER, reduce_scatter, binomial);
    ALGORITHM(REDUCE_SCATTER, reduce_scatter, halving);
    ALGORITHM(REDUCE_SCATTER, reduce_scatter, pairwise);
    ALGORITHM(REDUCE_SCATTER, reduce_scatter, direct_scatter);

    ALGORITHM(SCAN, scan, recursive_doubling);
    ALGORITHM(SCAN, scan, chain);
    ALGORITHM(SCAN, scan, direct);
    ALGORITHM(EXSCAN, scan, recursive_doubling);
    ALGORITHM(EXSCAN, scan, chain);
    ALGORITHM(EXSCAN, scan, direct);

    ALGORITHM(GATHER, gather, linear);
    ALGORITHM(GATHER, gather, binomial);
    ALGORITHM(GATHER, gather, direct);
    ALGORITHM(GATHERV, gather, linear);
    ALGORITHM(GATHERV, gather, direct);

    ALGORITHM(SCATTER, scatter, linear);
    ALGORITHM(SCATTER, scatter, binomial);
    ALGORITHM(SCATTER, scatter, direct);
    ALGORITHM(SCATTERV, scatter, linear);
    ALGORITHM(SCATTERV, scatter, direct);

    ALGORITHM(ALLGATHER, allgather, ring);
    ALGORITHM(ALLGATHER, allgather, bruck);
    ALGORITHM(ALLGATHER, allgather, recursive_doubling);
    ALGORITHM(ALLGATHER, allgather, gather_bcast);
    ALGORITHM(ALLGATHER, allgather, direct);
    ALGORITHM(ALLGATHER, allgather, direct_pairwise);
    ALGORITHM(ALLGATHER, allgather, hierarchical);
    ALGORITHM(ALLGATHER, allgather, nested);
    ALGORITHM(ALLGATHERV, allgather, ring);
    ALGORITHM(ALLGATHERV, allgather, bruck);
    ALGORITHM(ALLGATHERV, allgather, gather_bcast);
    ALGORITHM(ALLGATHERV, allgather, direct);

    ALGORITHM(ALLTOALL, alltoall, pairwise);
    ALGORITHM(ALLTOALL, alltoall, linear);
    ALGORITHM(ALLTOALL, alltoall, bruck);
    ALGORITHM(ALLTOALL, alltoall, direct);
    ALGORITHM(ALLTOALL, alltoall, direct_pairwise);
    ALGORITHM(ALLTOALLV, alltoall, pairwise);
    ALGORITHM(ALLTOALLV, alltoall, linear);
    ALGORITHM(ALLTOALLV, alltoallv, direct);

    ALGORITHM(NEIGHBOR_ALLGATHER, neighbor, linear);
    ALGORITHM(NEIGHBOR_ALLTOALL, neighbor, linear);

    MODULE(weft_batcher, batch, none);
    MODULE(weft_batcher, batch, rounds);
    MODULE(weft_batcher, batch, paced);
    MODULE(weft_batcher, batch, local);
    MODULE(weft_batcher, batch, learned);
    weft_batch_driver = &weft_batch_metering;

    // A rank is a target, and hears of batches, without ever having chosen a module.
    weft_frame_handlers[WEFT_FRAME_RMA] = weft_serve_frame;
    weft_frame_handlers[WEFT_FRAME_BATCH] = weft_batch_frame_arrived;
}
