// Ranks go to the listed hosts in turn, each of which takes as many as it has slots. A program goes
// on where the one before it stopped, if it has the same hosts.
#include "launch/map/layout.h"

typedef struct {
    const weft_turns *listed;
    weft_turns turns; // with their slots settled
    int64_t slots;    // in all
    size_t turn;      // which is taking ranks
    int taken;        // in this turn
} dealer;

static int count_cpus(weft_layout *layout, int host, int *count) {
    const weft_machine *machine;
    *count = weft_processor_count();
    if (!layout->map->hosts.items[host].machine && !weft_machine_is_described())
        return WEFT_OK;
    WEFT_TRY(weft_layout_machine(layout, host, &machine));
    if (layout->is_listed)
        *count = machine->thread_count;
    return WEFT_OK;
}

// With -ppn, a host that is listed once for each of its slots, as by PBS, still has one turn.
static int take_up(dealer *self, weft_layout *layout, const weft_turns *listed) {
    free(self->turns.items);
    *self = (dealer){.listed = listed};
    if (weft_placement.ranks_per_host || weft_placement.rank_map.count)
        self->turns = weft_layout_merge(layout, listed);
    else
        WEFT_EXTEND(self->turns, listed->items, listed->count);
    for (weft_turn *turn = self->turns.items; turn < self->turns.items + self->turns.count;
         turn++) {
        turn->slots = weft_placement.ranks_per_host ?: turn->slots ?: 1;
        if (turn->slots == WEFT_SLOT_PER_CPU)
            WEFT_TRY(count_cpus(layout, turn->host, &turn->slots));
        self->slots += turn->slots;
    }
    return WEFT_OK;
}

static int64_t size_of(int program, const dealer *self, const weft_layout *layout) {
    if (weft_launch.programs[program].ranks)
        return weft_launch.programs[program].ranks;
    const weft_program *first = &weft_launch.programs[0];
    bool names_hosts =
        self->listed != layout->turns[0] || first->hosts.count || first->file_hosts.count;
    if (weft_launch.program_count > 1 && !names_hosts)
        return 1;
    return (int64_t)weft_placement.rank_map.count ?: self->slots;
}

static int next_host(dealer *self, size_t rank, int *host) {
    const weft_ints *rank_map = &weft_placement.rank_map;
    if (rank_map->count) {
        size_t position = (size_t)rank_map->items[rank % rank_map->count];
        if (position >= self->turns.count)
            return weft_fail(WEFT_ERR_INPUT, "-rankmap: there is no host %zu; they count from 0",
                             position);
        *host = self->turns.items[position].host;
        return WEFT_OK;
    }
    const weft_turn *turn = &self->turns.items[self->turn];
    *host = turn->host;
    if (++self->taken == turn->slots) {
        self->turn = (self->turn + 1) % self->turns.count;
        self->taken = 0;
    }
    return WEFT_OK;
}

static void free_dealer(dealer *self) {
    free(self->turns.items);
}

int weft_deal(weft_layout *layout) {
    WEFT_FREED_BY(free_dealer) dealer self = {0};
    for (int program = 0; program < weft_launch.program_count; program++) {
        if (!program || self.listed != layout->turns[program])
            WEFT_TRY(take_up(&self, layout, layout->turns[program]));
        int64_t ranks = size_of(program, &self, layout);
        WEFT_TRY(weft_layout_check_size(layout, ranks));
        for (int64_t i = 0; i < ranks; i++) {
            weft_place place = {.program = program};
            WEFT_TRY(next_host(&self, layout->places.count, &place.host));
            WEFT_PUSH(layout->places, place);
        }
    }
    return WEFT_OK;
}
