// ranks: 1 2
// Completing, cancelling, restarting and misusing requests.
#include <mpi.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"

enum { MANY = 4 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, ranks, other;

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static int was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    CHECK_EQ(MPI_Cancel(request), MPI_SUCCESS);
    CHECK_EQ(MPI_Wait(request, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void send_tag(int tag) {
    CHECK_EQ(MPI_Ssend(&tag, 1, MPI_INT, other, tag, world), MPI_SUCCESS);
    MPI_Barrier(world);
}

static void any_some_all(void) {
    MPI_Request requests[MANY];
    MPI_Status statuses[MANY];
    int values[MANY], indices[MANY], index, flag, count;
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, other, i, world, &requests[i]);
    MPI_Testany(MANY, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(MANY, requests, &count, indices, statuses);
    CHECK_EQ(count, 0);
    MPI_Barrier(world);

    send_tag(2);
    for (flag = 0; !flag;)
        MPI_Request_get_status_any(MANY, requests, &index, &flag, statuses);
    CHECK(index == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Testall(MANY, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Waitany(MANY, requests, &index, statuses);
    CHECK(index == 2 && statuses[0].MPI_TAG == 2 && requests[2] == MPI_REQUEST_NULL);
    MPI_Barrier(world);

    send_tag(3);
    MPI_Waitsome(MANY, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 3 && statuses[0].MPI_TAG == 3);
    MPI_Barrier(world);

    send_tag(0);
    send_tag(1);
    for (flag = 0; !flag;)
        MPI_Testall(MANY, requests, &flag, statuses);
    for (int i = 0; i < MANY; i++) {
        CHECK_EQ(values[i], i);
        CHECK_EQ(statuses[i].MPI_TAG, i < 2 ? i : MPI_ANY_TAG);
    }
    MPI_Waitsome(MANY, requests, &count, indices, statuses);
    MPI_Waitany(MANY, requests, &index, statuses);
    CHECK(count == MPI_UNDEFINED && index == MPI_UNDEFINED);
}

static void persistent(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int out, in;
    MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 9, world, &requests[0]);
    MPI_Send_init(&out, 1, MPI_INT, other, 9, world, &requests[1]);
    MPI_Start(&requests[0]);
    CHECK_EQ(class_of(MPI_Start(&requests[0])), MPI_ERR_REQUEST);
    CHECK(was_cancelled(&requests[0]));
    MPI_Barrier(world);
    for (out = 0; out < 100; out++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK(in == out && statuses[0].MPI_SOURCE == other);
    }
    MPI_Wait(&requests[0], statuses);
    CHECK_EQ(statuses[0].MPI_SOURCE, MPI_ANY_SOURCE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void cancelling(void) {
    MPI_Request request;
    int value = 1, found;
    MPI_Irecv(&value, 1, MPI_INT, other, 0, world, &request);
    CHECK(was_cancelled(&request));
    MPI_Barrier(world);
    MPI_Issend(&value, 1, MPI_INT, other, 0, world, &request);
    CHECK(was_cancelled(&request));
    MPI_Barrier(world);
    MPI_Iprobe(other, 0, world, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Barrier(world);

    int got = 0;
    MPI_Issend(&value, 1, MPI_INT, other, 0, world, &request);
    MPI_Recv(&got, 1, MPI_INT, other, 0, world, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    CHECK(!was_cancelled(&request) && got == 1);
}

// Of three equal messages, the middle one is withdrawn.
static void cancelling_what_has_left(int count, bool persistent) {
    int *out = calloc(3 * (size_t)count, sizeof *out), *in = calloc(count, sizeof *in), found;
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++) {
        out[i * count] = i;
        if (persistent) {
            MPI_Send_init(out + i * count, count, MPI_INT, other, 4, world, &requests[i]);
            MPI_Start(&requests[i]);
        } else {
            MPI_Isend(out + i * count, count, MPI_INT, other, 4, world, &requests[i]);
        }
    }
    CHECK(was_cancelled(&requests[1]));
    MPI_Barrier(world);
    for (int i = 0; i < 3; i += 2) {
        MPI_Recv(in, count, MPI_INT, other, 4, world, MPI_STATUS_IGNORE);
        CHECK_EQ(in[0], i);
    }
    MPI_Iprobe(other, 4, world, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Barrier(world);
    CHECK(!was_cancelled(&requests[0]));
    MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
    for (int i = 0; persistent && i < 3; i++)
        MPI_Request_free(&requests[i]);
    free(out);
    free(in);
}

static void message_ends_inside_an_element(void) {
    int in[3];
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Isend("abcde", 5, MPI_CHAR, other, 0, world, &request);
    CHECK_EQ(class_of(MPI_Recv(in, 1, spaced, other, 0, world, MPI_STATUS_IGNORE)), MPI_ERR_TYPE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&spaced);
}

static void freed_send_still_arrives(void) {
    static int out[50000], in[50000];
    MPI_Request request;
    out[49999] = 17;
    MPI_Isend(out, 50000, MPI_INT, other, 0, world, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, 50000, MPI_INT, other, 0, world, MPI_STATUS_IGNORE);
    CHECK_EQ(in[49999], 17);
}

static void truncation(int count) {
    int *out = calloc(count + 1, sizeof *out), *in = calloc(count + 1, sizeof *in);
    out[count - 1] = out[count] = 3;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(out, count + 1, MPI_INT, other, 0, world, &requests[0]);
    MPI_Irecv(in, count, MPI_INT, other, 0, world, &requests[1]);
    CHECK_EQ(class_of(MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_EQ(class_of(statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
    CHECK(in[count - 1] == 3 && in[count] == 0);

    int code =
        MPI_Sendrecv(out, count, MPI_INT, other, 0, in, 0, MPI_INT, other, 0, world, statuses);
    CHECK_EQ(class_of(code), MPI_ERR_TRUNCATE);
    char text[MPI_MAX_ERROR_STRING], expected[80];
    int length;
    MPI_Error_string(code, text, &length);
    snprintf(expected, sizeof expected, "rank %d: MPI_Sendrecv: a message of %d bytes", rank,
             4 * count);
    CHECK(strstr(text, expected));
    free(out);
    free(in);
}

static void bad_arguments(void) {
    int value = 0;
    MPI_Request request, stale;
    MPI_Message message = MPI_MESSAGE_NULL;
    CHECK_EQ(class_of(MPI_Send(&value, -1, MPI_INT, 0, 0, world)), MPI_ERR_COUNT);
    CHECK_EQ(class_of(MPI_Send(&value, 1, MPI_INT, ranks, 0, world)), MPI_ERR_RANK);
    CHECK_EQ(class_of(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world)), MPI_ERR_TAG);
    CHECK_EQ(class_of(MPI_Send(NULL, 1, MPI_INT, 0, 0, world)), MPI_ERR_BUFFER);
    CHECK_EQ(class_of(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world)), MPI_ERR_TYPE);
    CHECK_EQ(class_of(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL)), MPI_ERR_COMM);
    CHECK_EQ(class_of(MPI_Bsend(&value, 1, MPI_INT, 0, 0, world)), MPI_ERR_BUFFER);
    CHECK_EQ(class_of(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE)), MPI_ERR_REQUEST);

    MPI_Irecv(&value, 1, MPI_INT, other, 0, world, &request);
    stale = request;
    CHECK_EQ(class_of(MPI_Start(&request)), MPI_ERR_REQUEST);
    CHECK(was_cancelled(&request));
    CHECK_EQ(class_of(MPI_Wait(&stale, MPI_STATUS_IGNORE)), MPI_ERR_REQUEST);
    MPI_Irecv(&value, 1, MPI_INT, other, 0, world, &request); // takes the same place in the pool
    CHECK_EQ(class_of(MPI_Request_free(&stale)), MPI_ERR_REQUEST);
    CHECK(was_cancelled(&request));
    CHECK_EQ(class_of(MPI_Cancel(&request)), MPI_ERR_REQUEST);
}

// A generalized request's state records its callbacks, a letter each.
static int query(void *calls, MPI_Status *status) {
    status->MPI_TAG = 42;
    *strchr(calls, 0) = 'q';
    return MPI_SUCCESS;
}

static int release(void *calls) {
    *strchr(calls, 0) = 'f';
    return MPI_ERR_IO;
}

static int cancel(void *calls, int complete) {
    *strchr(calls, 0) = complete ? 'C' : 'c';
    return MPI_SUCCESS;
}

static void generalized(void) {
    char calls[16] = "";
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    MPI_Grequest_start(query, release, cancel, calls, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    CHECK_EQ(MPI_Wait(&request, &status), MPI_ERR_IO);
    CHECK(status.MPI_TAG == 42 && !strcmp(calls, "cCqf"));

    MPI_Grequest_start(query, release, cancel, calls, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(!strcmp(calls, "cCqf"));
    CHECK_EQ(MPI_Grequest_complete(copy), MPI_SUCCESS);
    CHECK(!strcmp(calls, "cCqff"));
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    other = (rank ^ 1) < ranks ? rank ^ 1 : rank;
    any_some_all();
    persistent();
    cancelling();
    for (int count = 1; count <= 1000000; count *= 100) {
        cancelling_what_has_left(count, false);
        cancelling_what_has_left(count, true);
    }
    message_ends_inside_an_element();
    freed_send_still_arrives();
    truncation(2);
    truncation(10000);
    truncation(100000);
    MPI_Barrier(world);
    bad_arguments();
    generalized();
    MPI_Finalize();
    return 0;
}
