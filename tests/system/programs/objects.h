// A live and a stale object of each sort, for the program that test_errors.py writes.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "mpi/outcome.h"

static MPI_Comm live_Comm, stale_Comm, graph, distributed;
static MPI_Datatype live_Datatype, stale_Datatype;
static MPI_Errhandler live_Errhandler, stale_Errhandler;
static MPI_File live_File, stale_File;
static MPI_Group live_Group, stale_Group;
static MPI_Info live_Info, stale_Info;
static MPI_Message live_Message, stale_Message;
static MPI_Op live_Op, stale_Op;
static MPI_Request live_Request, stale_Request;
static MPI_Session live_Session, stale_Session;
static MPI_Win live_Win, stale_Win;

static char room[32][MPI_MAX_LIBRARY_VERSION_STRING] __attribute__((aligned(16)));

static void unused(void) {
    abort();
}

#define MAKE(sort, make, discard)                                                                  \
    do {                                                                                           \
        MPI_##sort made;                                                                           \
        CHECK_OK(make);                                                                            \
        stale_##sort = made;                                                                       \
        CHECK_OK(discard);                                                                         \
        CHECK_OK(make);                                                                            \
        live_##sort = made;                                                                        \
    } while (0)

// In MPICH's ABI the next datatype gets the handle that was freed last, so that is another one.
static void make_stale_datatype(void) {
    MPI_Datatype first, second;
    CHECK_OK(MPI_Type_dup(MPI_INT, &first));
    CHECK_OK(MPI_Type_dup(MPI_INT, &second));
    stale_Datatype = first;
    CHECK_OK(MPI_Type_free(&first));
    CHECK_OK(MPI_Type_free(&second));
}

static void make_objects(void) {
    const int zero = 0, one = 1, mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    static int exposed[8];
    MPI_Request sent;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MAKE(Comm, MPI_Cart_create(MPI_COMM_SELF, 1, &one, &one, 0, &made), MPI_Comm_free(&made));
    MAKE(Errhandler, MPI_Comm_create_errhandler((void *)unused, &made), MPI_Errhandler_free(&made));
    MAKE(File, MPI_File_open(live_Comm, "file", mode, MPI_INFO_NULL, &made), MPI_File_close(&made));
    // In MPICH's ABI, the handle of a communicator's own group would outlast MPI_Group_free.
    MPI_Group whole;
    MPI_Comm_group(live_Comm, &whole);
    MAKE(Group, MPI_Group_incl(whole, 1, &zero, &made), MPI_Group_free(&made));
    MAKE(Info, MPI_Info_create(&made), MPI_Info_free(&made));
    MAKE(Op, MPI_Op_create((void *)unused, 1, &made), MPI_Op_free(&made));
    MAKE(Session, MPI_Session_init(live_Info, MPI_ERRORS_RETURN, &made),
         MPI_Session_finalize(&made));
    MAKE(Win, MPI_Win_create(exposed, sizeof exposed, 4, live_Info, live_Comm, &made),
         MPI_Win_free(&made));
    MAKE(Request, MPI_Recv_init(exposed, 1, MPI_INT, 0, 0, live_Comm, &made),
         MPI_Request_free(&made));
    MAKE(Message,
         MPI_Isend(&one, 1, MPI_INT, 0, 0, live_Comm, &sent) || MPI_Request_free(&sent) ||
             MPI_Mprobe(0, 0, live_Comm, &made, MPI_STATUS_IGNORE),
         MPI_Mrecv(exposed, 1, MPI_INT, &made, MPI_STATUS_IGNORE));
    MPI_Graph_create(live_Comm, 1, &one, &zero, 0, &graph);
    MPI_Dist_graph_create(live_Comm, 1, &zero, &one, &zero, &one, live_Info, 0, &distributed);
    MPI_Win_set_errhandler(live_Win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, live_Win);
    make_stale_datatype();
    live_Datatype = MPI_INT;
    live_Errhandler = MPI_ERRORS_RETURN;
    live_Op = MPI_SUM;
}

static void report(int code) {
    char text[MPI_MAX_ERROR_STRING], meaning[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    MPI_Error_string(class_of(code), meaning, &length);
    printf("%s\t%s\n", meaning, text);
    fflush(stdout);
}
