// The bounds that Open MPI 4 and 5 give to derived types. It adds a type's blocks one by one, and
// pads the extent to the alignment after each, whatever the constructor.
#include "base/base.h"
#include "datatype/type.h"
#include "mpi/datatype/recipe.h"

typedef __int128 wide;

typedef struct {
    wide value;
    enum { UNSET, NATURAL, MARKED } source; // a later one prevails
} bound;

typedef struct {
    bound low, high;
    int alignment;
} bounds;

static void offer(bound *kept, wide value, bool marked, bool is_low) {
    bound offered = {value, marked ? MARKED : NATURAL};
    bool further = is_low ? value < kept->value : value > kept->value;
    if (offered.source > kept->source || (offered.source == kept->source && further))
        *kept = offered;
}

// Adds elements of `type`, of which the outermost lie at these two offsets.
static void add(bounds *all, const weft_type *type, wide first, wide last) {
    if (type != &weft_types[WEFT_UB])
        offer(&all->low, WEFT_MIN(first, last) + type->lb, type->marked_lb, true);
    if (type != &weft_types[WEFT_LB])
        offer(&all->high, WEFT_MAX(first, last) + type->lb + type->extent, type->marked_ub, false);
    if (type == &weft_types[WEFT_LB] || type == &weft_types[WEFT_UB])
        return;
    all->alignment = WEFT_MAX(all->alignment, type->alignment);
    wide excess = (all->high.value - all->low.value) % all->alignment;
    if (excess > 0 && all->high.source != MARKED)
        all->high.value += all->alignment - excess;
}

static wide bytes_of(weft_argument distances, int64_t index, const weft_type *type) {
    return (wide)distances.values[index] * (distances.sort == WEFT_ADDRESSES ? 1 : type->extent);
}

static void add_vector(bounds *all, const weft_argument *given, const weft_type *old) {
    int64_t count = *given[0].values, length = *given[1].values;
    if (!count || !length)
        return;
    wide down = (count - 1) * bytes_of(given[2], 0, old), across = (wide)(length - 1) * old->extent;
    add(all, old, WEFT_MIN(down, 0) + WEFT_MIN(across, 0), WEFT_MAX(down, 0) + WEFT_MAX(across, 0));
}

static void add_blocks(bounds *all, const weft_recipe *recipe, weft_type *const *types) {
    weft_argument lengths = recipe->arguments[1], distances = recipe->arguments[2];
    for (int64_t i = 0; i < distances.count; i++) {
        const weft_type *type = types[recipe->combiner == MPI_COMBINER_STRUCT ? i : 0];
        int64_t length = lengths.values[lengths.count == 1 ? 0 : i];
        wide first = bytes_of(distances, i, type);
        if (length)
            add(all, type, first, first + (wide)(length - 1) * type->extent);
    }
}

void weft_recipe_bound_as_openmpi(const weft_recipe *recipe, weft_type *const *types,
                                  weft_type *made) {
    bounds all = {.alignment = 1};
    // The other constructors count in whole extents, which are padded already.
    switch (recipe->combiner) {
    case MPI_COMBINER_HVECTOR:
        add_vector(&all, recipe->arguments, types[0]);
        break;
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        add_blocks(&all, recipe, types);
        break;
    default:
        return;
    }
    if (all.low.source != UNSET && all.high.source != UNSET)
        weft_type_impose_bounds(made, all.low.value, all.high.value);
}
