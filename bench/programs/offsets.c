// offsets SEED BYTES...
//
// Times messages between two ranks whose buffers start at many offsets within a page. Each line of
// a message is written before it is sent, and read after it is received. For each kind of traffic,
// size, buffer and offset it prints "KIND BYTES BUFFER OFFSET MICROSECONDS SHARE".
//
// The cores' distance changes by the second, so the offsets take many short turns. SHARE is the
// median, over the rounds, of an offset's time over that round's median.
#include "measure.h"

enum { PAGE = 4096, LINE = 64, MOST_BYTES = 4 << 20, ROUNDS = 21, DRAWN = 4 };
static const double TURN_SECONDS = 0.001;

static const int chosen[] = {0, 1, 8, 16, 24, 32, 48, 64, 128, 272, 2048, 4080};
enum { OFFSETS = sizeof chosen / sizeof *chosen + DRAWN, PLACES = 2 * OFFSETS };

static int offsets[OFFSETS];
static char *out_page, *in_page, *out, *in;
static volatile char sink;

static void produce(int bytes) {
    for (int at = 0; at < bytes; at += LINE)
        out[at]++;
}

static void consume(int bytes) {
    char sum = 0;
    for (int at = 0; at < bytes; at += LINE)
        sum ^= in[at];
    sink = sum;
}

static void ping_pong(int bytes) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            produce(bytes);
            MPI_Send(out, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            consume(bytes);
        }
    }
}

static void exchange(int bytes) {
    produce(bytes);
    MPI_Sendrecv(out, bytes, MPI_BYTE, !rank, 0, in, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    consume(bytes);
}

// The first half of the places move the send buffer, and the second the receive buffer.
static void place_buffers(int place) {
    out = out_page + (place < OFFSETS ? offsets[place] : 0);
    in = in_page + (place < OFFSETS ? 0 : offsets[place - OFFSETS]);
}

static double median_of(const double *values, int count, int stride) {
    double sorted[PLACES + ROUNDS];
    for (int i = 0; i < count; i++)
        sorted[i] = values[i * stride];
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    return sorted[count / 2];
}

static void sweep(const char *name, void (*step)(int), int bytes) {
    double seconds[ROUNDS][PLACES], shares[ROUNDS][PLACES];
    long steps = 2;
    place_buffers(0);
    time_batch(step, bytes, 64);
    while (time_batch(step, bytes, steps) < TURN_SECONDS)
        steps *= 2;
    for (int round = 0; round < ROUNDS; round++) {
        for (int place = 0; place < PLACES; place++) {
            place_buffers(place);
            seconds[round][place] = time_batch(step, bytes, steps) / (double)steps;
        }
        double usual = median_of(seconds[round], PLACES, 1);
        for (int place = 0; place < PLACES; place++)
            shares[round][place] = seconds[round][place] / usual;
    }
    for (int place = 0; place < PLACES && rank == 0; place++)
        printf("%s %d %s %d %.5g %.4g\n", name, bytes, place < OFFSETS ? "send" : "receive",
               offsets[place % OFFSETS], median_of(&seconds[0][place], ROUNDS, PLACES) * 1e6,
               median_of(&shares[0][place], ROUNDS, PLACES));
}

// The first page boundary in a block from malloc.
static char *make_buffer(char **block) {
    *block = memset(malloc(MOST_BYTES + 2 * PAGE), 1, MOST_BYTES + 2 * PAGE);
    return *block + -(size_t)*block % PAGE;
}

int main(int count, char **words) {
    char *blocks[2];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srand48(atol(words[1]));
    for (int i = 0; i < OFFSETS; i++)
        offsets[i] = i < OFFSETS - DRAWN ? chosen[i] : (int)(lrand48() % PAGE);
    out_page = make_buffer(&blocks[0]);
    in_page = make_buffer(&blocks[1]);
    for (int i = 2; i < count; i++) {
        sweep("ping-pong", ping_pong, atoi(words[i]));
        sweep("exchange", exchange, atoi(words[i]));
    }
    free(blocks[0]);
    free(blocks[1]);
    return MPI_Finalize();
}
