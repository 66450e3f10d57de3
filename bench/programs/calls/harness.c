// Reads the plan, times batches, and appends to the results.
//
// A line of the plan is "NAME BYTES SEED". A line of the results is "ok" or "wrong", the bytes that
// TCP carried for a step, and then for each batch the microseconds of a step and the distance
// before and after it.
#include "harness.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "distance.h"
#include "traffic.h"

enum { MOST_BATCHES = 5, PAGE = 4096, MALLOC_PLACE = 16, MOST_GROWTH = 16 };

int rank, ranks, left, right, length;
long step_number;
double *out, *in;

static FILE *plan, *results;
static double batch_seconds; // 0 to check each case without timing it
static unsigned patience;    // seconds for one case
static char name[128];
static unsigned seed;
static void *blocks[2];
static bool blocks_are_mpi;
static atomic_int wrong;
static struct { double microseconds, before, after; } batches[MOST_BATCHES];
static int batch_count;
static double tcp_bytes; // that this rank received for a step

_Noreturn static void give_up(const char *why, const char *what) {
    fprintf(stderr, "calls: %s %s\n", why, what);
    exit(2);
}

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    if (!value)
        give_up("the environment lacks", variable);
    return value;
}

void open_plan(void) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    batch_seconds = atof(setting("CALLS_BATCH_SECONDS"));
    patience = (unsigned)atoi(setting("CALLS_PATIENCE"));
    plan = fopen(setting("CALLS_PLAN"), "r");
    results = fopen(setting("CALLS_RESULTS"), "a");
    if (!plan || !results)
        give_up("cannot open", "the plan or the results");
    if (batch_seconds > 0 && !open_distance(setting("CALLS_PAGE"), setting("CALLS_CORES")))
        give_up("cannot map", setting("CALLS_PAGE"));
}

static void free_buffers(void) {
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (blocks[i] && blocks_are_mpi)
            MPI_Free_mem(blocks[i]);
        else
            free(blocks[i]);
        blocks[i] = NULL;
    }
}

static void report_case(void) {
    double mine[] = {atomic_exchange(&wrong, 0), tcp_bytes}, sums[2];
    MPI_Allreduce(mine, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank != 0)
        return;
    fprintf(results, "%s %.4g", sums[0] ? "wrong" : "ok", sums[1]);
    for (int i = 0; i < batch_count; i++)
        fprintf(results, " %.5g %.3g %.3g", batches[i].microseconds, batches[i].before,
                batches[i].after);
    fputs("\n", results);
    fflush(results);
}

const char *next_case(void) {
    if (name[0])
        report_case();
    free_buffers();
    alarm(patience); // which ends a job that hangs
    int bytes;
    if (fscanf(plan, "%127s %d %u", name, &bytes, &seed) != 3) {
        fclose(plan);
        fclose(results);
        return NULL;
    }
    length = bytes / (int)sizeof(double);
    step_number = 0;
    batch_count = 0;
    return name;
}

bool has_word(const char *word) {
    size_t letters = strlen(word);
    for (const char *at = name; (at = strstr(at, word)); at++) {
        bool starts = at == name || at[-1] == '.';
        bool ends = at[letters] == '.' || !at[letters];
        if (starts && ends)
            return true;
    }
    return false;
}

int which_word(const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (has_word(words[i]))
            return (int)i;
    give_up("no such case:", name);
}

void (*find_step(const struct named_step *steps, size_t count))(void) {
    for (size_t i = 0; i < count; i++)
        if (has_word(steps[i].word))
            return steps[i].step;
    give_up("no such case:", name);
}

unsigned draw(unsigned limit) {
    return (unsigned)rand_r(&seed) % limit;
}

// Every MPI gets the same place in a page. Half of all buffers start where a large block from
// malloc does, and the rest anywhere.
static double *make_buffer(void **block, size_t doubles) {
    size_t place = draw(2) ? draw(PAGE / sizeof(double)) * sizeof(double) : MALLOC_PLACE;
    size_t bytes = doubles * sizeof(double) + PAGE;
    if (blocks_are_mpi)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, block);
    else
        *block = malloc(bytes);
    if (!*block)
        give_up("no memory for", name);
    memset(*block, 0xff, bytes);
    return (double *)((char *)*block + (place - (size_t)*block) % PAGE);
}

void make_buffers(size_t doubles) {
    blocks_are_mpi = has_word("alloc-mem");
    out = make_buffer(&blocks[0], doubles);
    in = make_buffer(&blocks[1], doubles);
}

void require(bool holds) {
    if (!holds)
        wrong = 1;
}

// The slowest rank's seconds.
static double time_batch(void (*batch)(long), long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = clock_seconds();
    batch(steps);
    double mine = clock_seconds() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

// How many steps fill a batch. Finding out also warms everything up.
static long count_steps(void (*batch)(long)) {
    time_batch(batch, ranks); // so that each has been the root, and made its connections
    long steps = 2;
    for (;;) {
        double seconds = time_batch(batch, steps);
        double growth = batch_seconds / seconds;
        if (growth < 2)
            return growth > 1 ? (long)((double)steps * growth) : steps;
        steps = (long)((double)steps * (growth < MOST_GROWTH ? growth : MOST_GROWTH));
    }
}

void measure_batches(void (*batch)(long steps)) {
    if (batch_seconds == 0) {
        time_batch(batch, ranks + 1);
        return;
    }
    long steps = count_steps(batch);
    double received = tcp_bytes_received();
    double distance = measure_distance(), spent = 0;
    // Slow steps get fewer batches.
    while (batch_count < MOST_BATCHES && spent < 2 * MOST_BATCHES * batch_seconds) {
        double seconds = time_batch(batch, steps);
        spent += seconds;
        batches[batch_count].microseconds = seconds / (double)steps * 1e6;
        batches[batch_count].before = distance;
        distance = measure_distance();
        batches[batch_count++].after = distance;
    }
    tcp_bytes = (tcp_bytes_received() - received) / (double)(steps * batch_count);
}

static void (*repeated)(void);

static void repeat(long steps) {
    for (long i = 0; i < steps; i++) {
        step_number++;
        repeated();
    }
}

void measure(void (*step)(void)) {
    repeated = step;
    measure_batches(repeat);
}
