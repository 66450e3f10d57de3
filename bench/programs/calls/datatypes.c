// The datatypes of real codes: type.SHAPE.USE
//
// The case's size is about that of the data. A step writes and reads only what the type selects.
#include <math.h>
#include <stdlib.h>

#include "harness.h"

// What the type selects, in its order and in doubles: as runs, and one by one.
static int *run_starts, *run_lengths, *places;
static int run_count, selected, extent;
static int side; // of a grid or matrix
static MPI_Datatype (*make_type)(void);
static MPI_Datatype type;
static bool lands_contiguous;
static double *packed;

static void select_run(int start, int count) {
    run_starts[run_count] = start;
    run_lengths[run_count++] = count;
    for (int i = 0; i < count; i++)
        places[selected++] = start + i;
    if (extent < start + count)
        extent = start + count;
}

// Faces of a grid that is side by side by DEPTH, with one dimension or another the short one.

enum { DEPTH = 10, VARIABLES = 5 };

static MPI_Datatype make_subarray(const int *sizes, const int *parts, const int *starts) {
    MPI_Datatype made;
    MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, MPI_DOUBLE, &made);
    return made;
}

// Across the fastest dimension: single doubles.
static MPI_Datatype make_face_x(void) {
    return make_subarray((int[]){side + 2, side + 2, DEPTH}, (int[]){side, side, 1},
                         (int[]){1, 1, 1});
}

static void face_x(void) {
    for (int z = 1; z <= side; z++)
        for (int y = 1; y <= side; y++)
            select_run((z * (side + 2) + y) * DEPTH + 1, 1);
    make_type = make_face_x;
}

// Across the middle one: rows.
static MPI_Datatype make_face_y(void) {
    return make_subarray((int[]){side + 2, DEPTH, side + 2}, (int[]){side, 1, side},
                         (int[]){1, 1, 1});
}

static void face_y(void) {
    for (int z = 1; z <= side; z++)
        select_run((z * DEPTH + 1) * (side + 2) + 1, side);
    make_type = make_face_y;
}

// Cells of several variables, as in a flow solver.
static MPI_Datatype make_cells(void) {
    MPI_Datatype cell, made;
    MPI_Type_contiguous(VARIABLES, MPI_DOUBLE, &cell);
    MPI_Type_vector(run_count, 1, DEPTH, cell, &made);
    MPI_Type_free(&cell);
    return made;
}

static void cells(void) {
    for (int i = 0; i <= length / VARIABLES; i++)
        select_run(i * DEPTH * VARIABLES, VARIABLES);
    make_type = make_cells;
}

static MPI_Datatype make_column(void) {
    MPI_Datatype made;
    MPI_Type_vector(run_count, 1, DEPTH, MPI_DOUBLE, &made);
    return made;
}

static void column(void) {
    for (int i = 0; i < length; i++)
        select_run(i * DEPTH, 1);
    make_type = make_column;
}

// A square matrix, sent by columns and received by rows.

static int element; // doubles in each of its entries

static MPI_Datatype make_transpose(void) {
    MPI_Datatype entry = element == 1 ? MPI_DOUBLE : MPI_C_DOUBLE_COMPLEX, one_column, made;
    MPI_Type_vector(side, 1, side, entry, &one_column);
    MPI_Type_create_hvector(side, 1, element * (MPI_Aint)sizeof(double), one_column, &made);
    MPI_Type_free(&one_column);
    return made;
}

static void transpose(void) {
    element = has_word("complex") ? 2 : 1;
    side = (int)sqrt((double)length / element);
    select_run(0, side * side * element);
    lands_contiguous = true;
    make_type = make_transpose;
}

// An array of structures, of which some fields travel.

struct particle {
    double position[3], force[3], velocity[3];
    int id, species;
    double energy;
};

static MPI_Datatype make_particles(void) {
    const MPI_Aint offsets[] = {offsetof(struct particle, position),
                                offsetof(struct particle, velocity), offsetof(struct particle, id)};
    MPI_Datatype fields, particle, made;
    MPI_Type_create_struct(3, (int[]){3, 3, 2}, offsets,
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct particle), &particle);
    MPI_Type_contiguous(run_count / 2, particle, &made);
    MPI_Type_free(&fields);
    MPI_Type_free(&particle);
    return made;
}

// The two integers are written and read as one double.
static void particles(void) {
    enum { STRIDE = sizeof(struct particle) / sizeof(double), TRAVELLING = 7 };
    for (int i = 0; i <= length / TRAVELLING; i++) {
        select_run(i * STRIDE, 3);
        select_run(i * STRIDE + 6, 4);
    }
    make_type = make_particles;
}

// Lists of indices, as on an unstructured mesh or among atoms.

static MPI_Datatype make_even_list(void) {
    MPI_Datatype made;
    MPI_Type_create_indexed_block(run_count, run_lengths[0], run_starts, MPI_DOUBLE, &made);
    return made;
}

static MPI_Datatype make_uneven_list(void) {
    MPI_Datatype made;
    MPI_Type_indexed(run_count, run_lengths, run_starts, MPI_DOUBLE, &made);
    return made;
}

static void select_at_random(int least, int most) {
    for (int at = 0; selected < length;) {
        int count = least + (int)draw((unsigned)(most - least + 1));
        at += least * (int)draw(8);
        select_run(at, count);
        at += count;
    }
    make_type = least == most ? make_even_list : make_uneven_list;
}

static void indices(void) {
    select_at_random(1, 1);
}

static void atoms(void) {
    select_at_random(3, 3);
}

static void ragged(void) {
    select_at_random(1, 12);
}

// One rank's share of a matrix that is dealt out in blocks over two by two ranks.

enum { BLOCK = 8 };

static MPI_Datatype make_block_cyclic(void) {
    MPI_Datatype made;
    MPI_Type_create_darray(4, 0, 2, (int[]){2 * side, 2 * side},
                           (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){BLOCK, BLOCK}, (int[]){2, 2}, MPI_ORDER_C, MPI_DOUBLE, &made);
    return made;
}

static void block_cyclic(void) {
    side = side < BLOCK ? BLOCK : side / BLOCK * BLOCK;
    for (int row = 0; row < 2 * side; row++)
        for (int at = 0; row / BLOCK % 2 == 0 && at < 2 * side; at += 2 * BLOCK)
            select_run(row * 2 * side + at, BLOCK);
    make_type = make_block_cyclic;
}

// Uses

static bool has_short_runs(void) {
    return selected < 8 * run_count;
}

static void write_selected(void) {
    double start = start_of(rank);
    if (has_short_runs()) {
        for (int i = 0; i < selected; i++)
            out[places[i]] = start + places[i];
        return;
    }
    for (int i = 0; i < run_count; i++)
        write_ramp(out + run_starts[i], run_lengths[i], start + run_starts[i]);
}

static void read_selected(int sender) {
    double start = start_of(sender);
    if (has_short_runs()) {
        long wrong = 0;
        for (int i = 0; i < selected; i++)
            wrong |= in[places[i]] != start + places[i];
        require(!wrong);
        return;
    }
    for (int i = 0; i < run_count; i++)
        read_ramp(in + run_starts[i], run_lengths[i], start + run_starts[i]);
}

static void read_transposed(int sender) {
    int row_length = side * element;
    for (int row = 0; row < side; row++) {
        const double *values = in + row * row_length;
        double start = start_of(sender) + row * element;
        if (element == 1) {
            read_slope(values, side, start, side);
            continue;
        }
        long wrong = 0;
        for (int i = 0; i < row_length; i++)
            wrong |= values[i] != start + (i >> 1) * row_length + (i & 1);
        require(!wrong);
    }
}

static void read_arrived(int sender) {
    if (lands_contiguous)
        read_transposed(sender);
    else
        read_selected(sender);
}

static int landing_count(void) {
    return lands_contiguous ? selected / element : 1;
}

static MPI_Datatype landing_type(void) {
    if (!lands_contiguous)
        return type;
    return element == 1 ? MPI_DOUBLE : MPI_C_DOUBLE_COMPLEX;
}

static void exchange(void) {
    write_selected();
    MPI_Sendrecv(out, 1, type, right, 0, in, landing_count(), landing_type(), left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    read_arrived(left);
}

static void bcast(void) {
    int root = (int)(step_number % ranks);
    if (rank == root) {
        write_selected();
        MPI_Bcast(out, 1, type, root, MPI_COMM_WORLD);
    } else {
        MPI_Bcast(in, landing_count(), landing_type(), root, MPI_COMM_WORLD);
        read_arrived(root);
    }
}

static MPI_Win window;

static void put(void) {
    write_selected();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(out, 1, type, right, 0, landing_count(), landing_type(), window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    read_arrived(left);
}

static void pack(void) {
    int bytes, position = 0;
    write_selected();
    MPI_Pack_size(1, type, MPI_COMM_WORLD, &bytes);
    MPI_Pack(out, 1, type, packed, bytes, &position, MPI_COMM_WORLD);
    position = 0;
    MPI_Unpack(packed, bytes, &position, in, landing_count(), landing_type(), MPI_COMM_WORLD);
    read_arrived(rank);
}

static void make_and_free(void) {
    int bytes;
    MPI_Datatype made = make_type();
    MPI_Type_commit(&made);
    MPI_Type_size(made, &bytes);
    require(bytes == selected * (int)sizeof(double));
    MPI_Type_free(&made);
}

static void use_once(void) {
    MPI_Type_free(&type);
    type = make_type();
    MPI_Type_commit(&type);
    exchange();
}

void time_datatype(void) {
    static const struct named_step shapes[] = {
        {"face-x", face_x},       {"face-y", face_y},
        {"cells", cells},         {"column", column},
        {"transpose", transpose}, {"particles", particles},
        {"indices", indices},     {"atoms", atoms},
        {"ragged", ragged},       {"block-cyclic", block_cyclic},
    };
    static const struct named_step uses[] = {
        {"exchange", exchange}, {"bcast", bcast},        {"put", put},
        {"pack", pack},         {"make", make_and_free}, {"use-once", use_once},
    };
    size_t most = (size_t)length + BLOCK * BLOCK;
    places = malloc(most * sizeof *places);
    run_starts = malloc(most * sizeof *run_starts);
    run_lengths = malloc(most * sizeof *run_lengths);
    run_count = selected = extent = 0;
    lands_contiguous = false;
    side = (int)sqrt(length);
    find_step(shapes, COUNT_OF(shapes))();
    make_buffers((size_t)extent);
    packed = malloc(2 * (size_t)selected * sizeof *packed);
    type = make_type();
    MPI_Type_commit(&type);
    if (has_word("put"))
        MPI_Win_create(in, extent * (MPI_Aint)sizeof *in, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window);
    measure(find_step(uses, COUNT_OF(uses)));
    if (has_word("put"))
        MPI_Win_free(&window);
    MPI_Type_free(&type);
    free(packed);
    free(places);
    free(run_starts);
    free(run_lengths);
}
