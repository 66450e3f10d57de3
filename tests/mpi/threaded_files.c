// ranks: 1 2
// Threads write through one file handle at once, in runs so short that each write reads a stretch
// of the file and puts it back. None may undo another's.
#include <pthread.h>
#include <unistd.h>

#include "outcome.h"

enum { THREADS = 3, ROUNDS = 40, COUNT = 256, TOTAL = THREADS * ROUNDS * COUNT };

static MPI_File file;
static int rank, ranks;

static void *write_by_offset(void *argument) {
    int thread = *(int *)argument;
    for (int round = 0; round < ROUNDS; round++) {
        int first = (round * THREADS + thread) * COUNT;
        int values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = (first + i) * ranks + rank;
        CHECK_OK(MPI_File_write_at(file, first, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    }
    return NULL;
}

static void *write_at_pointer(void *argument) {
    int values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = *(int *)argument;
    for (int round = 0; round < ROUNDS; round++)
        CHECK_OK(MPI_File_write(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    return NULL;
}

// Runs the threads, and gives what this rank's view then holds.
static void run(void *(*function)(void *), int back[TOTAL]) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK_EQ(pthread_create(&threads[i], NULL, function, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_OK(MPI_File_read_at(file, 0, back, TOTAL, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void check_writes(void) {
    static int back[TOTAL];
    run(write_by_offset, back);
    for (int i = 0; i < TOTAL; i++)
        CHECK_EQ(back[i], i * ranks + rank);

    CHECK_OK(MPI_File_seek(file, 0, MPI_SEEK_SET));
    run(write_at_pointer, back);
    int written[THREADS] = {0};
    for (int i = 0; i < TOTAL; i++) {
        CHECK(back[i] >= 0 && back[i] < THREADS);
        CHECK_EQ(back[i], back[i - i % COUNT]);
        written[back[i]]++;
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(written[i], ROUNDS * COUNT);
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    char path[64];
    snprintf(path, sizeof path, "/tmp/weft-threaded-files-%d", getpid());
    CHECK_OK(MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD));
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file));

    MPI_Datatype interleaved;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &interleaved);
    MPI_Type_commit(&interleaved);
    MPI_Offset start = rank * (MPI_Offset)sizeof(int);
    CHECK_OK(MPI_File_set_view(file, start, MPI_INT, interleaved, "native", MPI_INFO_NULL));
    MPI_Type_free(&interleaved);

    check_writes();
    CHECK_OK(MPI_File_set_atomicity(file, 1));
    check_writes();
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
