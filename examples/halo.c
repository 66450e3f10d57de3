// Solves Poisson's equation on the unit square by conjugate gradients, and checks the answer.
//
// The grid is cut into a block for each rank. Every step exchanges the blocks' edges with the four
// neighbours and takes two global sums. The source term comes from a known polynomial, for which
// the five-point stencil is exact, so the result must match it to the solver's tolerance.
//
//     mpicc -O2 halo.c -o halo -lm && mpiexec -n 4 ./halo [POINTS [FILE]]
//
// It solves again and again for as long as FILE exists, which leaves time to steer the job.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// This rank's part of the grid. Its arrays have a border, one point wide, for the neighbours'
// edges.
typedef struct {
    MPI_Comm comm;
    MPI_Datatype column;
    int north, south, west, east;
    int rows, columns, first_row, first_column;
    int width; // of an array, with its border
    double spacing;
} block;

static double solution(double x, double y) {
    return x * (1 - x * x) * y * (1 - y);
}

// Minus the Laplacian of the solution.
static double source(double x, double y) {
    return 6 * x * y * (1 - y) + 2 * x * (1 - x * x);
}

static void divide(int points, int parts, int part, int *first, int *count) {
    *first = (int)((long)points * part / parts);
    *count = (int)((long)points * (part + 1) / parts) - *first;
}

static block make_block(int points, const int shape[2]) {
    block self = {.spacing = 1.0 / (points + 1)};
    int rank, place[2];
    MPI_Cart_create(MPI_COMM_WORLD, 2, shape, (int[]){0, 0}, 1, &self.comm);
    MPI_Comm_rank(self.comm, &rank);
    MPI_Cart_coords(self.comm, rank, 2, place);
    MPI_Cart_shift(self.comm, 0, 1, &self.north, &self.south);
    MPI_Cart_shift(self.comm, 1, 1, &self.west, &self.east);
    divide(points, shape[0], place[0], &self.first_row, &self.rows);
    divide(points, shape[1], place[1], &self.first_column, &self.columns);
    self.width = self.columns + 2;
    MPI_Type_vector(self.rows, 1, self.width, MPI_DOUBLE, &self.column);
    MPI_Type_commit(&self.column);
    return self;
}

static size_t array_length(const block *self) {
    return (size_t)(self->rows + 2) * self->width;
}

static double *make_array(const block *self) {
    double *array = calloc(array_length(self), sizeof(double));
    if (!array) {
        fputs("halo: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return array;
}

static void exchange_halo(const block *self, double *array) {
    double *top = array + self->width + 1, *bottom = top + (self->rows - 1) * self->width;
    double *left = top, *right = top + self->columns - 1;
    MPI_Request requests[8];
    MPI_Irecv(top - self->width, self->columns, MPI_DOUBLE, self->north, 0, self->comm, requests);
    MPI_Irecv(bottom + self->width, self->columns, MPI_DOUBLE, self->south, 0, self->comm,
              requests + 1);
    MPI_Irecv(left - 1, 1, self->column, self->west, 0, self->comm, requests + 2);
    MPI_Irecv(right + 1, 1, self->column, self->east, 0, self->comm, requests + 3);
    MPI_Isend(top, self->columns, MPI_DOUBLE, self->north, 0, self->comm, requests + 4);
    MPI_Isend(bottom, self->columns, MPI_DOUBLE, self->south, 0, self->comm, requests + 5);
    MPI_Isend(left, 1, self->column, self->west, 0, self->comm, requests + 6);
    MPI_Isend(right, 1, self->column, self->east, 0, self->comm, requests + 7);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
}

static void apply_stencil(const block *self, double *input, double *output) {
    exchange_halo(self, input);
    for (int row = 1; row <= self->rows; row++) {
        for (int i = row * self->width + 1; i <= row * self->width + self->columns; i++)
            output[i] = 4 * input[i] - input[i - 1] - input[i + 1] - input[i - self->width] -
                        input[i + self->width];
    }
}

// The border of `a` must be zero.
static double dot(const block *self, const double *a, const double *b) {
    double sum = 0;
    for (size_t i = 0; i < array_length(self); i++)
        sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, self->comm);
    return sum;
}

static double sample(const block *self, double (*function)(double, double), int row, int column) {
    return function((self->first_column + column) * self->spacing,
                    (self->first_row + row) * self->spacing);
}

// Returns the number of steps.
static int solve(const block *self, double *answer, int most_steps) {
    double *residual = make_array(self), *direction = make_array(self), *image = make_array(self);
    for (int row = 1; row <= self->rows; row++) {
        for (int column = 1; column <= self->columns; column++)
            residual[row * self->width + column] = direction[row * self->width + column] =
                sample(self, source, row, column) * self->spacing * self->spacing;
    }
    double norm = dot(self, residual, residual), goal = norm * 1e-22;
    int step = 0;
    for (; step < most_steps && norm > goal; step++) {
        apply_stencil(self, direction, image);
        double length = norm / dot(self, image, direction), before = norm;
        for (size_t i = 0; i < array_length(self); i++) {
            answer[i] += length * direction[i];
            residual[i] -= length * image[i];
        }
        norm = dot(self, residual, residual);
        for (size_t i = 0; i < array_length(self); i++)
            direction[i] = residual[i] + norm / before * direction[i];
    }
    free(residual);
    free(direction);
    free(image);
    return step;
}

static double largest_error(const block *self, const double *answer) {
    double largest = 0;
    for (int row = 1; row <= self->rows; row++) {
        for (int column = 1; column <= self->columns; column++) {
            double error = answer[row * self->width + column] - sample(self, solution, row, column);
            largest = isnan(error) ? INFINITY : fmax(largest, fabs(error));
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, self->comm);
    return largest;
}

// One rank looks, so that all agree.
static int exists(const char *file, int rank) {
    int found = rank == 0 && !access(file, F_OK);
    MPI_Bcast(&found, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return found;
}

int main(int count, char **words) {
    int rank, size, shape[2] = {0, 0};
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, shape);
    long points = count > 1 ? strtol(words[1], NULL, 10) : 256;
    if (points < shape[0] || points > 40000) {
        if (rank == 0)
            fprintf(stderr, "usage: halo [POINTS [FILE]], with %d to 40000 points a side\n",
                    shape[0]);
        MPI_Finalize();
        return 2;
    }

    block self = make_block((int)points, shape);
    double start = MPI_Wtime(), error = 0;
    long steps = 0;
    do {
        double *answer = make_array(&self);
        steps += solve(&self, answer, 10 * (int)points);
        error = fmax(error, largest_error(&self, answer));
        free(answer);
    } while (count > 2 && exists(words[2], rank));
    double seconds = MPI_Wtime() - start;
    int correct = error < 1e-9;
    if (rank == 0)
        printf("%ld x %ld points on %d x %d ranks: %ld steps in %.3f s, largest error %.1e: %s\n",
               points, points, shape[0], shape[1], steps, seconds, error,
               correct ? "correct" : "WRONG");

    MPI_Type_free(&self.column);
    MPI_Comm_free(&self.comm);
    MPI_Finalize();
    return !correct;
}
