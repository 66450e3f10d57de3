// The callbacks of MPICH's C++ library, which reach MPI through calls outside the standard.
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

int main() {
    MPI::Init();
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
    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(&one, 1, MPI::INT, 0, -9);
    } catch (MPI::Exception &error) {
        raised = error.Get_error_class();
    }
    CHECK_EQ(raised, MPI::ERR_TAG);

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &total);
    puts(version);
    MPI::Finalize();
}
