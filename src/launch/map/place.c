// Tells a rank its place, in the variables of each launcher whose scripts it may be running.
#include "base/processor_list.h"
#include "launch/install.h"
#include "launch/map/map.h"

bool weft_place_prepare(const weft_place *place, int size, int universe,
                        weft_processors *processors) {
    const struct {
        const char *name;
        int value;
    } variables[] = {
        {"PMI_RANK", place->rank},
        {"PMI_SIZE", size},
        {"MPI_LOCALRANKID", place->local_rank},
        {"MPI_LOCALNRANKS", place->local_size},
        {"OMPI_COMM_WORLD_RANK", place->rank},
        {"OMPI_COMM_WORLD_SIZE", size},
        {"OMPI_COMM_WORLD_LOCAL_RANK", place->local_rank},
        {"OMPI_COMM_WORLD_LOCAL_SIZE", place->local_size},
        {"OMPI_COMM_WORLD_NODE_RANK", place->local_rank},
        {"OMPI_UNIVERSE_SIZE", universe},
        {"MV2_COMM_WORLD_RANK", place->rank},
        {"MV2_COMM_WORLD_SIZE", size},
        {"MV2_COMM_WORLD_LOCAL_RANK", place->local_rank},
        {"MV2_COMM_WORLD_LOCAL_SIZE", place->local_size},
    };
    for (size_t i = 0; i < WEFT_COUNT(variables); i++)
        weft_set_number(variables[i].name, variables[i].value);
    // These would otherwise be the batch script's or the agent's, and the same for every rank.
    if (getenv("SLURM_JOB_ID")) {
        weft_set_number("SLURM_PROCID", place->rank);
        weft_set_number("SLURM_LOCALID", place->local_rank);
    }

    unsetenv("WEFT_BINDING");
    if (!place->processors)
        return false;
    if (place->simulated) {
        setenv("WEFT_BINDING", place->processors, true);
        return false;
    }
    *processors = (weft_processors){0};
    return weft_processors_read(place->processors, processors);
}
