// Rank 0 prints how far away each rank is.
#include <mpi.h>
#include <stdio.h>

#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

int main(void) {
    MPI_Init(NULL, NULL);
    for (int peer = 0; weft_self.boot.rank == 0 && peer < weft_peer_count; peer++)
        puts(weft_locality_names[weft_peer_locate(peer)]);
    MPI_Finalize();
    return 0;
}
