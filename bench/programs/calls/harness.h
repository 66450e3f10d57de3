// What the cases of the suite of calls share: the plan, their buffers and the clock.
//
// A case's name is words joined by dots, such as coll.allreduce.persistent. The first word picks a
// family, and the family reads the rest. Every payload is a ramp of doubles whose start depends on
// the sender and the step, so stale, misplaced and missing data all show.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

extern int rank, ranks;
extern int left, right;  // the neighbours in a ring
extern int length;       // the case's size, in doubles
extern long step_number; // the same on every rank
extern double *out, *in;

// Starts on the plan that the environment names (see bench/suite/runner.py). MPI is initialised
// already.
void open_plan(void);
// Returns the next case's name, or null after the last.
const char *next_case(void);
bool has_word(const char *word);
// The index of the first of `words` that the case's name has. It must have one.
int which_word(const char *const *words, size_t count);
#define WHICH(...)                                                                                 \
    which_word((const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))

// Gives `out` and `in` this many doubles each, at the case's offsets. They last until the next
// case.
void make_buffers(size_t doubles);
// A number below `limit`, from the case's seed. Every rank draws the same ones.
unsigned draw(unsigned limit);

// Times batches of steps.
void measure(void (*step)(void));
void measure_batches(void (*batch)(long steps));

// Marks the case's result as wrong unless `holds`.
void require(bool holds);

struct named_step {
    const char *word;
    void (*step)(void);
};

// The step whose word the case's name has.
void (*find_step(const struct named_step *steps, size_t count))(void);

static inline double start_at(int sender, long step) {
    return (double)(step % 4093 + 5000L * sender);
}

// The first double of what `sender` writes in this step.
static inline double start_of(int sender) {
    return start_at(sender, step_number);
}

static inline void write_ramp(double *buffer, int count, double start) {
    for (int i = 0; i < count; i++)
        buffer[i] = start + i;
}

static inline void read_slope(const double *buffer, int count, double start, double slope) {
    long wrong = 0;
    for (int i = 0; i < count; i++)
        wrong |= buffer[i] != start + slope * i;
    if (wrong)
        require(false);
}

static inline void read_ramp(const double *buffer, int count, double start) {
    read_slope(buffer, count, start, 1);
}

// The families. Each sets its case up, measures it and frees what it made.
void time_messages(void);
void time_threads(void);
void time_collective(void);
void time_window(void);
void time_datatype(void);
void time_operation(void);
void time_object(void);
void time_fortran(void);
