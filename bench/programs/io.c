// Collective writes and reads of one shared file, whose ranks' parts interleave.
//
// Usage: io FILE CASE..., where a case is "write:PATTERN" or "read:PATTERN". A pattern is a number
// of bytes, which the ranks take in turn; "cube", a three-dimensional array of doubles divided
// along its fastest axis, with a halo in memory; or "scattered", a list of runs of random lengths.
#include "measure.h"

enum { FILE_BYTES = 1 << 24, SIDE = 128 };

static MPI_File file;
static MPI_Datatype memory_type;
static char *memory;

static void write_step(int count) {
    MPI_File_write_at_all(file, 0, memory, count, memory_type, MPI_STATUS_IGNORE);
}

static void read_step(int count) {
    MPI_File_read_at_all(file, 0, memory, count, memory_type, MPI_STATUS_IGNORE);
}

static void in_turn(int run, MPI_Datatype *filetype) {
    int rows = FILE_BYTES / run / ranks;
    MPI_Type_create_subarray(2, (int[]){rows, run * ranks}, (int[]){rows, run},
                             (int[]){0, run * rank}, MPI_ORDER_C, MPI_BYTE, filetype);
    MPI_Type_contiguous(rows * run, MPI_BYTE, &memory_type);
}

static void cube(MPI_Datatype *filetype) {
    int part[] = {SIDE, SIDE, SIDE / ranks};
    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, part, (int[]){0, 0, part[2] * rank},
                             MPI_ORDER_C, MPI_DOUBLE, filetype);
    MPI_Type_create_subarray(3, (int[]){SIDE + 2, SIDE + 2, part[2] + 2}, part, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_DOUBLE, &memory_type);
}

// Runs of 8 to 512 bytes, each of a random rank.
static void scattered(MPI_Datatype *filetype) {
    int *lengths = malloc(FILE_BYTES), *starts = lengths + FILE_BYTES / 8, count = 0, total = 0;
    srand48(1);
    for (int start = 0, length; start <= FILE_BYTES - 512; start += length) {
        length = 8 * (1 + lrand48() % 64);
        if (lrand48() % ranks != rank)
            continue;
        starts[count] = start;
        total += lengths[count++] = length;
    }
    MPI_Type_indexed(count, lengths, starts, MPI_BYTE, filetype);
    MPI_Type_contiguous(total, MPI_BYTE, &memory_type);
    free(lengths);
}

// Fast is worth nothing unless an independent read finds what was written.
static void check(void) {
    char *back = calloc(2, FILE_BYTES), *packed = malloc(2L * FILE_BYTES);
    int first = 0, second = FILE_BYTES;
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, 0, back, 1, memory_type, MPI_STATUS_IGNORE);
    MPI_Pack(memory, 1, memory_type, packed, FILE_BYTES, &first, MPI_COMM_WORLD);
    MPI_Pack(back, 1, memory_type, packed, 2 * FILE_BYTES, &second, MPI_COMM_WORLD);
    if (memcmp(packed, packed + FILE_BYTES, first)) {
        fprintf(stderr, "the file and the memory differ\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    free(back);
    free(packed);
}

static void run_case(const char *name) {
    const char *pattern = strchr(name, ':') + 1;
    MPI_Datatype filetype;
    if (!strcmp(pattern, "cube"))
        cube(&filetype);
    else if (!strcmp(pattern, "scattered"))
        scattered(&filetype);
    else
        in_turn(strtol(pattern, NULL, 10), &filetype);
    MPI_Type_commit(&filetype);
    MPI_Type_commit(&memory_type);
    MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    for (int i = 0; i < FILE_BYTES / 2; i++)
        ((int *)memory)[i] = i * ranks + rank;
    if (*name == 'r') {
        write_step(1);
        memset(memory, 0, 2L * FILE_BYTES);
    }
    measure(name, *name == 'r' ? read_step : write_step, 1, 1000);
    check();
    MPI_Type_free(&filetype);
    MPI_Type_free(&memory_type);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    memory = malloc(2L * FILE_BYTES);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(MPI_COMM_WORLD, argv[1], mode, MPI_INFO_NULL, &file);
    for (int i = 2; i < argc; i++)
        run_case(argv[i]);
    MPI_File_close(&file);
    return MPI_Finalize();
}
