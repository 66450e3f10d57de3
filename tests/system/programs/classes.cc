// The callbacks of the C++ binding, which reach MPI through calls outside the standard.
#include "check.h"

#include <mpi.h>

static int raised, deleted;

static void add(const void *in, void *inout, int count, const MPI::Datatype &type) {
    CHECK(type == MPI::INT && count == 1);
    *static_cast<int *>(inout) += *static_cast<const int *>(in);
}

static void note_error(MPI::Comm &comm, int *code, ...) {
    CHECK_EQ(comm.Get_size(), 2);
    raised = MPI::Get_error_class(*code);
}

static int copy(const MPI::Comm &comm, int, void *, void *value, void *result, bool &keep) {
    *static_cast<void **>(result) = value;
    keep = comm.Get_size() == 2;
    return MPI::SUCCESS;
}

static int discard(MPI::Comm &comm, int, void *value, void *) {
    *static_cast<int *>(value) += comm.Get_size();
    return MPI::SUCCESS;
}

static int query(void *state, MPI::Status &status) {
    status.Set_tag(*static_cast<int *>(state));
    status.Set_elements(MPI::INT, 3);
    return MPI::SUCCESS;
}

static int release(void *state) {
    *static_cast<int *>(state) = 0;
    return MPI::SUCCESS;
}

static int cancel(void *, bool) {
    return MPI::SUCCESS;
}

static void test_generalized() {
    int state = 7;
    MPI::Status status;
    MPI::Grequest request;
    request = request.Start(query, release, cancel, &state); // not static in MPICH
    request.Complete();
    request.Wait(status);
    CHECK(status.Get_tag() == 7 && status.Get_count(MPI::INT) == 3 && state == 0);
}

// These calls go through the virtual tables of the library's own objects.
static void test_methods(const MPI::Comm &world, const MPI::Datatype &type) {
    MPI::Datatype pair = type.Create_contiguous(2);
    CHECK_EQ(pair.Get_size(), 4 * world.Get_size());
    pair.Free();
    CHECK(pair == MPI::DATATYPE_NULL);
}

int main() {
    MPI::Init();
    test_generalized();
    test_methods(MPI::COMM_WORLD, MPI::INT);
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    int one = 1, total = 0;
    MPI::Op op;
    op.Init(add, true);
    comm.Allreduce(&one, &total, 1, MPI::INT, op);
    CHECK_EQ(total, 2);
    op.Free();

    comm.Set_attr(MPI::Comm::Create_keyval(copy, discard, nullptr), &deleted);
    comm.Dup().Free();
    CHECK_EQ(deleted, 2);

    comm.Set_errhandler(MPI::Comm::Create_errhandler(note_error));
    comm.Send(&one, 1, MPI::INT, 2, 0);
    CHECK_EQ(raised, MPI::ERR_RANK);
#ifndef OPEN_MPI // which is built without exceptions
    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(&one, 1, MPI::INT, 0, -9);
    } catch (MPI::Exception &error) {
        raised = error.Get_error_class();
    }
    CHECK_EQ(raised, MPI::ERR_TAG);
#endif

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &total);
    puts(version);
    MPI::Finalize();
}
