// ranks: 1 2 5
// Random views, memory types, hints and forms of access, against a model of the file. Ranks' views
// may overlap, so what a round writes depends only on the place.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scratch.h"
#include "typemap.h"

enum { ROUNDS = 120, FILE_INTS = 1 << 17, GAP = -1 };
enum { EXPLICIT, INDIVIDUAL, NONBLOCKING, ALL, SPLIT, ALL_NONBLOCKING, FORMS };

static typemaker agreed = {.seed = 7}, own = {.ascending = true};
static int model[FILE_INTS], stored[FILE_INTS + 1];
static long model_ints;

struct access {
    typemap view, memory;
    long view_extent, memory_extent, displacement;
    long offset, ints; // of the view's stream
    int count, *buffer;
    long buffer_ints;
};

static long file_place(const struct access *access, long index) {
    return access->displacement +
           place_of(&access->view, access->view_extent, access->offset + index);
}

static int *memory_place(const struct access *access, long index) {
    return access->buffer + place_of(&access->memory, access->memory_extent, index);
}

static struct access random_access(long reach) {
    struct access access = {.view = random_typemap(&own, pick(&own, 0, 3)),
                            .memory = random_typemap(&own, pick(&own, 0, 2)),
                            .displacement = pick(&own, 0, 40)};
    access.view_extent = extent_of(&access.view);
    access.memory_extent = extent_of(&access.memory);
    access.offset = pick(&own, 0, 2 * access.view.count);
    access.count = pick(&own, 0, 9) ? pick(&own, 1, reach / access.memory.count + 1) : 0;
    while (access.count && file_place(&access, access.count * access.memory.count - 1) >= reach)
        access.count = access.count * 3 / 4;
    access.ints = access.count * access.memory.count;
    access.buffer_ints = access.count * access.memory_extent + end_of(&access.memory);
    access.buffer = malloc(access.buffer_ints * INT);
    memset(access.buffer, GAP, access.buffer_ints * INT);
    return access;
}

static void free_access(struct access *access) {
    free_typemap(&access->view);
    free_typemap(&access->memory);
    free(access->buffer);
}

static void set_view(MPI_File file, const struct access *access, bool portable) {
    static const char *const choices[] = {"automatic", "enable", "enable", "disable"};
    char text[16];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_read", choices[pick(&agreed, 0, 3)]);
    MPI_Info_set(info, "romio_cb_write", choices[pick(&agreed, 0, 3)]);
    MPI_Info_set(info, "romio_ds_write", choices[pick(&agreed, 0, 3)]);
    snprintf(text, sizeof text, "%d", pick(&agreed, 1, ranks));
    MPI_Info_set(info, "cb_nodes", text);
    snprintf(text, sizeof text, "%d", pick(&agreed, 1, 100000));
    MPI_Info_set(info, "cb_buffer_size", text);
    MPI_File_set_view(file, access->displacement * INT, MPI_INT, access->view.type,
                      portable ? "external32" : "native", info);
    MPI_Info_free(&info);
    MPI_File_set_atomicity(file, pick(&agreed, 0, 7) == 0);
    MPI_Offset byte;
    MPI_File_get_byte_offset(file, access->offset, &byte);
    CHECK_EQ(byte, file_place(access, 0) * INT);
}

#define EITHER(suffix, ...)                                                                        \
    (writing ? MPI_File_write##suffix(__VA_ARGS__) : MPI_File_read##suffix(__VA_ARGS__))
#define EITHER_IMMEDIATE(suffix, ...)                                                              \
    (writing ? MPI_File_iwrite##suffix(__VA_ARGS__) : MPI_File_iread##suffix(__VA_ARGS__))

// Gives the number of ints moved.
static int transfer(MPI_File file, const struct access *access, bool writing) {
    int form = pick(&agreed, 0, 1) ? ALL : pick(&agreed, 0, FORMS - 1), count = access->count;
    MPI_Offset offset = access->offset, position;
    MPI_Datatype type = access->memory.type;
    MPI_Request request;
    MPI_Status status;
    void *buffer = access->buffer;
    MPI_File_seek(file, offset, MPI_SEEK_SET);
    if (form == EXPLICIT)
        EITHER(_at, file, offset, buffer, count, type, &status);
    if (form == INDIVIDUAL)
        EITHER(, file, buffer, count, type, &status);
    if (form == NONBLOCKING)
        EITHER_IMMEDIATE(, file, buffer, count, type, &request);
    if (form == ALL)
        EITHER(_all, file, buffer, count, type, &status);
    if (form == SPLIT) {
        EITHER(_at_all_begin, file, offset, buffer, count, type);
        EITHER(_at_all_end, file, buffer, &status);
    }
    if (form == ALL_NONBLOCKING)
        EITHER_IMMEDIATE(_all, file, buffer, count, type, &request);
    if (form == NONBLOCKING || form == ALL_NONBLOCKING)
        MPI_Wait(&request, &status);
    MPI_File_get_position(file, &position);
    int moved = count_of(&status, MPI_INT);
    bool may_stop_at_end = !STRICT && !writing && (form == INDIVIDUAL || form == ALL);
    if (!may_stop_at_end || position != offset + moved)
        CHECK_EQ(position, offset + (form == EXPLICIT || form == SPLIT ? 0 : access->ints));
    return moved;
}

static void check_file(long reach) {
    int descriptor = open("data", O_RDONLY);
    CHECK_EQ(read(descriptor, stored, sizeof stored), model_ints * INT);
    close(descriptor);
    for (long place = 0; place < model_ints; place++)
        if (stored[place] != model[place]) {
            fprintf(stderr, "at int %ld, of a round that reached %ld\n", place, reach);
            CHECK_EQ(stored[place], model[place]);
        }
}

static void write_round(MPI_File file, int round, long reach, bool portable) {
    struct access access = random_access(reach);
    unsigned char *written = calloc(reach, 1);
    for (long i = 0; i < access.ints; i++) {
        long place = file_place(&access, i);
        *memory_place(&access, i) = round * FILE_INTS + place;
        written[place] = 1;
    }
    set_view(file, &access, portable);
    CHECK_EQ(transfer(file, &access, true), access.ints);
    MPI_Allreduce(MPI_IN_PLACE, written, reach, MPI_UNSIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
    for (long place = 0; place < reach; place++) {
        int value = round * FILE_INTS + place;
        if (written[place]) {
            model[place] = portable ? (int)htonl(value) : value;
            model_ints = place < model_ints ? model_ints : place + 1;
        }
    }
    check_file(reach);
    free(written);
    free_access(&access);
}

// Many of these run past the end of the file.
static void read_round(MPI_File file, long reach, bool portable) {
    struct access access = random_access(reach);
    long present = 0;
    while (present < access.ints && file_place(&access, present) < model_ints)
        present++;
    set_view(file, &access, portable);
    CHECK_EQ(transfer(file, &access, false), present);
    for (long i = 0; i < present; i++) {
        int value = model[file_place(&access, i)];
        CHECK_EQ(*memory_place(&access, i), portable ? (int)ntohl(value) : value);
        *memory_place(&access, i) = GAP;
    }
    for (long i = 0; i < access.buffer_ints; i++)
        CHECK_EQ(access.buffer[i], GAP);

    MPI_Offset end;
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    CHECK(file_place(&access, end - access.offset) >= model_ints);
    CHECK(end == 0 || file_place(&access, end - 1 - access.offset) < model_ints);
    free_access(&access);
}

int main(void) {
    enter_scratch();
    own.seed = 100 + rank;
    MPI_File file = open_scratch();
    for (int round = 1; round <= ROUNDS; round++) {
        long reach = pick(&agreed, 1, FILE_INTS) >> pick(&agreed, 0, 6) | 1;
        write_round(file, round, reach, pick(&agreed, 0, 3) == 0);
        model_ints = pick(&agreed, model_ints / 2, model_ints);
        memset(model + model_ints, 0, (FILE_INTS - model_ints) * INT);
        MPI_File_set_size(file, model_ints * INT);
        read_round(file, reach, pick(&agreed, 0, 3) == 0);
    }
    MPI_File_close(&file);
    return leave_scratch();
}
