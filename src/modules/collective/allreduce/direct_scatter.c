// Each rank adds up one part of the vector, in rank order, and those that want the result copy the
// parts. It serves reduce and reduce_scatter too.
//
// A rank's area has a cell for each part, and each step carries a piece of every part. A sum grows
// in a cell that held one of its operands, so those lines pass from core to core only twice. If
// every rank lends its buffers, no cell is needed, and one step does it all.
#include <stdatomic.h>

#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/cells.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"
#include "modules/collective/segment_sum.h"

// Lines that other cores have read are slow to write again, so lending pays only when the ranks'
// vectors together are too long to stay in the caches.
enum { LEAST_LENT_BY_ALL = 16 << 20 };

typedef struct {
    size_t elements; // in the whole vector
    size_t longest;  // part, in elements
    size_t stride;   // of the cells
    size_t area;     // that all the cells take
    size_t most;     // elements of a part in this step
    bool trades;     // it uses pair cells, which suits operands that go one way
    bool all_lent;
} step_plan;

typedef struct {
    size_t first, count;
} elements;

WEFT_INLINE step_plan plan_step(const weft_pass *pass) {
    const weft_buffer *vector = &pass->call->send;
    int size = pass->schedule->size;
    step_plan plan = {.elements = vector->count, .longest = vector->count};
    if (pass->call->kind == WEFT_REDUCE_SCATTER)
        plan.elements = weft_buffer_elements(vector, size);
    else
        plan.longest = (plan.elements + size - 1) / size;
    if (vector->blocks)
        plan.longest = 0;
    for (int rank = 0; vector->blocks && rank < size; rank++)
        plan.longest = WEFT_MAX(plan.longest, (size_t)vector->blocks[rank].count);
    size_t bytes = plan.longest * vector->type->extent;
    // Only a reduce_scatter can spare the flag's room for data.
    if (pass->call->kind != WEFT_REDUCE_SCATTER)
        bytes = weft_round_up(bytes, WEFT_LINE);
    plan.stride = weft_cell_stride(bytes, size);
    plan.area = plan.stride * size;
    plan.trades = pass->call->kind == WEFT_REDUCE_SCATTER &&
                  weft_suits_pair_cells(pass->segment, plan.stride);
    plan.most = bytes <= plan.stride ? plan.longest : plan.stride / vector->type->extent;
    return plan;
}

// A reduce's sums always go through cells.
WEFT_INLINE bool lends_all(const weft_call *call, const weft_flag *flag) {
    return flag->place && (flag->result_place || call->kind == WEFT_REDUCE_SCATTER);
}

// Valid once all ranks have posted.
WEFT_INLINE step_plan plan_with_others(const weft_pass *pass) {
    step_plan plan = plan_step(pass);
    plan.all_lent = pass->lent_all;
    for (int rank = 0; rank < pass->schedule->size && plan.all_lent; rank++) {
        if (rank != pass->schedule->rank)
            plan.all_lent = lends_all(pass->call, weft_segment_flag(pass->segment, rank));
    }
    if (plan.all_lent)
        plan.most = plan.longest;
    return plan;
}

// The elements of a rank's part that go in this step.
WEFT_INLINE elements piece_of(const weft_pass *pass, const step_plan *plan, int rank) {
    const weft_buffer *vector = &pass->call->send;
    elements part;
    if (vector->blocks) {
        part.first = vector->blocks[rank].offset / vector->type->extent;
        part.count = vector->blocks[rank].count;
    } else {
        part.first = WEFT_MIN(rank * plan->longest, plan->elements);
        part.count = WEFT_MIN(plan->longest, plan->elements - part.first);
    }
    size_t done = WEFT_MIN(pass->done, part.count);
    return (elements){part.first + done, WEFT_MIN(part.count - done, plan->most)};
}

WEFT_INLINE char *cell_of(const weft_pass *pass, const step_plan *plan, int owner, int part) {
    if (plan->trades)
        return weft_pair_cell(pass->segment, owner, part);
    return weft_segment_area(pass->segment, owner, plan->area) + part * plan->stride;
}

// It is the cell of the last other rank, whose operand is used first.
WEFT_INLINE char *sum_cell(const weft_pass *pass, const step_plan *plan, int part) {
    int last = pass->schedule->size - 1;
    return cell_of(pass, plan, part == last ? last - 1 : last, part);
}

static void count_traffic(const weft_pass *pass, step_plan plan) {
    const weft_call *call = pass->call;
    size_t each = call->send.type->size;
    plan.most = plan.longest;
    for (int rank = 0; rank < pass->schedule->size; rank++)
        weft_segment_count(pass->segment, rank, piece_of(pass, &plan, rank).count * each);
    if (call->kind != WEFT_REDUCE_SCATTER)
        weft_segment_count(pass->segment, call->kind == WEFT_REDUCE ? call->root : WEFT_EVERYONE,
                           piece_of(pass, &plan, pass->schedule->rank).count * each);
}

// In place, a reduce_scatter's result overwrites operands that other ranks need.
static void lend(weft_pass *pass, const step_plan *plan, weft_flag *flag) {
    const weft_call *call = pass->call;
    size_t bytes = plan->elements * call->send.type->extent;
    bool overwritten = call->kind == WEFT_REDUCE_SCATTER && call->send.base == call->receive.base;
    flag->place = 0;
    flag->result_place = 0;
    pass->lent_all = false;
    if (bytes * pass->schedule->size < LEAST_LENT_BY_ALL || overwritten)
        return;
    flag->place = weft_pass_place_of(pass, weft_data_bytes(call->send.base, bytes));
    if (call->kind == WEFT_ALLREDUCE)
        flag->result_place = weft_pass_place_of(pass, weft_data_bytes(call->receive.base, bytes));
    pass->has_lent |= flag->place || flag->result_place;
    pass->lent_all = lends_all(call, flag);
}

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    const weft_buffer *vector = &pass->call->send;
    step_plan plan = plan_step(pass);
    if (pass->call->kind != WEFT_REDUCE)
        weft_segment_begin_exchange(pass->segment);
    if (!weft_pass_may_post(pass, plan.area))
        return false;
    weft_flag *flag = weft_segment_flag(pass->segment, schedule->rank);
    atomic_store_explicit(&flag->turns, 0, memory_order_relaxed);
    lend(pass, &plan, flag);
    bool is_lent = flag->place;
    for (int rank = 0; rank < schedule->size && !is_lent; rank++) {
        elements piece = piece_of(pass, &plan, rank);
        if (rank != schedule->rank)
            weft_segment_copy(schedule, cell_of(pass, &plan, schedule->rank, rank),
                              weft_element(vector->base, piece.first, vector->type), piece.count,
                              vector->type);
    }
    weft_segment_post(schedule, pass->segment, plan.elements * vector->type->size);
    if (!pass->done)
        count_traffic(pass, plan);
    return true;
}

// Where `rank` has lent its operands, or zero; always zero for this rank.
WEFT_INLINE uint64_t lent_by(const weft_pass *pass, const step_plan *plan, int rank) {
    bool flag_holds_data = plan->area <= WEFT_FLAG_BYTES;
    if (rank == pass->schedule->rank || flag_holds_data)
        return 0;
    return weft_segment_flag(pass->segment, rank)->place;
}

// A rank's operands for this rank's piece, from the element `skipped` of that.
WEFT_INLINE const void *operand_of(const weft_pass *pass, const step_plan *plan, int rank,
                                   elements piece, size_t skipped) {
    const weft_buffer *vector = &pass->call->send;
    if (rank == pass->schedule->rank)
        return weft_element(vector->base, piece.first + skipped, vector->type);
    uint64_t place = lent_by(pass, plan, rank);
    if (place)
        return weft_lent_view(place + (piece.first + skipped) * vector->type->extent);
    return weft_element(cell_of(pass, plan, rank, pass->schedule->rank), skipped, vector->type);
}

// The sum grows leftwards, which is how users' operations work.
WEFT_INLINE void add_up(weft_pass *pass, const step_plan *plan, void *out, elements piece,
                        size_t skipped, size_t count) {
    int last = pass->schedule->size - 1;
    const void *sum = operand_of(pass, plan, last, piece, skipped);
    bool needs_two_views = lent_by(pass, plan, last) && lent_by(pass, plan, last - 1);
    if (needs_two_views) {
        weft_segment_copy(pass->schedule, out, sum, count, pass->call->send.type);
        sum = out;
    }
    for (int rank = last; rank-- > 0; sum = out)
        weft_segment_add(pass->schedule, pass->call, out,
                         operand_of(pass, plan, rank, piece, skipped), sum, count);
}

// It goes a few elements at a time, so that their sum stays in the nearest cache.
static void add_own_piece(weft_pass *pass, const step_plan *plan) {
    const weft_call *call = pass->call;
    const weft_type *type = call->send.type;
    int rank = pass->schedule->rank;
    elements piece = piece_of(pass, plan, rank);
    bool scatters = call->kind == WEFT_REDUCE_SCATTER;
    bool keeps = call->kind != WEFT_REDUCE || rank == call->root;
    bool read_in_cell = call->kind == WEFT_ALLREDUCE
                            ? !weft_segment_flag(pass->segment, rank)->result_place
                            : !keeps;
    bool own_is_used_first = !scatters && rank >= pass->schedule->size - 2;
    bool spoils_operand = call->send.base == call->receive.base && !own_is_used_first;
    char *result = weft_element(call->receive.base, scatters ? pass->done : piece.first, type);
    size_t most = piece.count;
    if (piece.count * type->extent > WEFT_HOT_BYTES || plan->all_lent)
        most = WEFT_MAX(WEFT_MIN((size_t)WEFT_HOT_BYTES, plan->stride) / type->extent, 1);
    for (size_t skipped = 0; skipped < piece.count; skipped += most) {
        size_t count = WEFT_MIN(most, piece.count - skipped);
        void *kept = weft_element(result, skipped, type);
        void *out = kept;
        if (read_in_cell || spoils_operand)
            out = weft_element(sum_cell(pass, plan, rank), plan->all_lent ? 0 : skipped, type);
        add_up(pass, plan, out, piece, skipped, count);
        if (keeps && out != kept)
            weft_segment_copy(pass->schedule, kept, out, count, type);
    }
}

static inline bool combine(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    if (!weft_pass_heard_all(pass, schedule->size))
        return false;
    step_plan plan = plan_with_others(pass);
    for (int rank = 0; rank < schedule->size; rank++) {
        if (rank != schedule->rank)
            weft_segment_check(schedule, segment, rank,
                               plan.elements * pass->call->send.type->size);
    }
    if (!schedule->error)
        add_own_piece(pass, &plan);
    if (pass->call->kind != WEFT_REDUCE_SCATTER)
        weft_pass_end_turn(pass);
    return true;
}

static void copy_sum(weft_pass *pass, const step_plan *plan, int rank) {
    const weft_type *type = pass->call->send.type;
    elements piece = piece_of(pass, plan, rank);
    uint64_t place = weft_segment_flag(pass->segment, rank)->result_place;
    size_t most = place ? WEFT_SWAP_BUFFER / (size_t)type->extent : piece.count;
    for (size_t first = piece.first, end = first + piece.count; first < end; first += most) {
        const void *sum =
            place ? weft_lent_view(place + first * type->extent) : sum_cell(pass, plan, rank);
        weft_segment_copy(pass->schedule, weft_element(pass->call->receive.base, first, type), sum,
                          WEFT_MIN(most, end - first), type);
    }
}

// Every rank has read every flag, so an error is known to all, and ends the call.
static inline bool take(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    const weft_call *call = pass->call;
    bool collects =
        call->kind == WEFT_ALLREDUCE || (call->kind == WEFT_REDUCE && schedule->rank == call->root);
    if (collects && !weft_pass_all_had_turn(pass))
        return false;
    step_plan plan = plan_with_others(pass);
    for (int distance = 1; collects && !schedule->error && distance < schedule->size; distance++)
        copy_sum(pass, &plan, weft_around(schedule, schedule->rank, distance));
    if (call->kind == WEFT_REDUCE_SCATTER)
        weft_trade_pair_cells(pass->segment);
    weft_segment_finish(pass->segment, true);
    pass->done += plan.most;
    pass->more = pass->done < plan.longest && !schedule->error;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {give, combine, take};
    const weft_type *type = call->send.type;
    bool fits_cell = weft_round_up(type->extent, WEFT_LINE) * schedule->size <= WEFT_SWAP_BUFFER;
    return weft_segment_fits(type) && fits_cell && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_allreduce_direct_scatter = {
    .module = {.name = "direct-scatter",
               .summary = "Each rank adds up one part of the vector in shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_reduce_direct_scatter, weft_allreduce_direct_scatter);
WEFT_SAME_ALGORITHM(weft_reduce_scatter_direct_scatter, weft_allreduce_direct_scatter);
