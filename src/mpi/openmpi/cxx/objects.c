// The C++ binding's constants, and those of its methods that are not inline.
#include "mpi/openmpi/cxx/binding.h"

// A name in the namespace MPI is mangled with its length.
#define OBJECT(class, mangled, handle)                                                             \
    weft_cxx_object _ZN3MPI##mangled##E = {WEFT_CXX_METHODS(class), OPENMPI_##handle}

OBJECT(Errhandler, 16ERRORS_ARE_FATAL, ERRORS_ARE_FATAL);
OBJECT(Errhandler, 13ERRORS_RETURN, ERRORS_RETURN);
OBJECT(Errhandler, 23ERRORS_THROW_EXCEPTIONS, ERRORS_RETURN);
OBJECT(Errhandler, 15ERRHANDLER_NULL, ERRHANDLER_NULL);
OBJECT(Datatype, 4CHAR, CHAR);
OBJECT(Datatype, 5SHORT, SHORT);
OBJECT(Datatype, 3INT, INT);
OBJECT(Datatype, 4LONG, LONG);
OBJECT(Datatype, 11SIGNED_CHAR, SIGNED_CHAR);
OBJECT(Datatype, 13UNSIGNED_CHAR, UNSIGNED_CHAR);
OBJECT(Datatype, 14UNSIGNED_SHORT, UNSIGNED_SHORT);
OBJECT(Datatype, 8UNSIGNED, UNSIGNED);
OBJECT(Datatype, 13UNSIGNED_LONG, UNSIGNED_LONG);
OBJECT(Datatype, 5FLOAT, FLOAT);
OBJECT(Datatype, 6DOUBLE, DOUBLE);
OBJECT(Datatype, 11LONG_DOUBLE, LONG_DOUBLE);
OBJECT(Datatype, 4BYTE, BYTE);
OBJECT(Datatype, 6PACKED, PACKED);
OBJECT(Datatype, 5WCHAR, WCHAR);
OBJECT(Datatype, 9FLOAT_INT, FLOAT_INT);
OBJECT(Datatype, 10DOUBLE_INT, DOUBLE_INT);
OBJECT(Datatype, 8LONG_INT, LONG_INT);
OBJECT(Datatype, 6TWOINT, 2INT);
OBJECT(Datatype, 9SHORT_INT, SHORT_INT);
OBJECT(Datatype, 15LONG_DOUBLE_INT, LONG_DOUBLE_INT);
OBJECT(Datatype, 7INTEGER, INTEGER);
OBJECT(Datatype, 4REAL, REAL);
OBJECT(Datatype, 16DOUBLE_PRECISION, DOUBLE_PRECISION);
OBJECT(Datatype, 9F_COMPLEX, COMPLEX);
OBJECT(Datatype, 7LOGICAL, LOGICAL);
OBJECT(Datatype, 9CHARACTER, CHARACTER);
OBJECT(Datatype, 7TWOREAL, 2REAL);
OBJECT(Datatype, 19TWODOUBLE_PRECISION, 2DOUBLE_PRECISION);
OBJECT(Datatype, 10TWOINTEGER, 2INTEGER);
OBJECT(Datatype, 8INTEGER1, INTEGER1);
OBJECT(Datatype, 8INTEGER2, INTEGER2);
OBJECT(Datatype, 8INTEGER4, INTEGER4);
OBJECT(Datatype, 5REAL2, REAL2);
OBJECT(Datatype, 5REAL4, REAL4);
OBJECT(Datatype, 5REAL8, REAL8);
OBJECT(Datatype, 9LONG_LONG, LONG_LONG);
OBJECT(Datatype, 13LONG_LONG_INT, LONG_LONG_INT);
OBJECT(Datatype, 18UNSIGNED_LONG_LONG, UNSIGNED_LONG_LONG);
OBJECT(Datatype, 4BOOL, CXX_BOOL);
OBJECT(Datatype, 7COMPLEX, CXX_FLOAT_COMPLEX);
OBJECT(Datatype, 14DOUBLE_COMPLEX, CXX_DOUBLE_COMPLEX);
OBJECT(Datatype, 16F_DOUBLE_COMPLEX, DOUBLE_COMPLEX);
OBJECT(Datatype, 19LONG_DOUBLE_COMPLEX, CXX_LONG_DOUBLE_COMPLEX);
OBJECT(Datatype, 2UB, UB);
OBJECT(Datatype, 2LB, LB);
OBJECT(Datatype, 13DATATYPE_NULL, DATATYPE_NULL);
OBJECT(Intracomm, 10COMM_WORLD, COMM_WORLD);
OBJECT(Intracomm, 9COMM_SELF, COMM_SELF);
OBJECT(Comm_Null, 9COMM_NULL, COMM_NULL);
OBJECT(Op, 3MAX, MAX);
OBJECT(Op, 3MIN, MIN);
OBJECT(Op, 3SUM, SUM);
OBJECT(Op, 4PROD, PROD);
OBJECT(Op, 6MAXLOC, MAXLOC);
OBJECT(Op, 6MINLOC, MINLOC);
OBJECT(Op, 4BAND, BAND);
OBJECT(Op, 3BOR, BOR);
OBJECT(Op, 4BXOR, BXOR);
OBJECT(Op, 4LAND, LAND);
OBJECT(Op, 3LOR, LOR);
OBJECT(Op, 4LXOR, LXOR);
OBJECT(Op, 7REPLACE, REPLACE);
OBJECT(Op, 7OP_NULL, OP_NULL);
OBJECT(Group, 10GROUP_NULL, GROUP_NULL);
OBJECT(Group, 11GROUP_EMPTY, GROUP_EMPTY);
OBJECT(Win, 8WIN_NULL, WIN_NULL);
OBJECT(Info, 9INFO_NULL, INFO_NULL);
OBJECT(Request, 12REQUEST_NULL, REQUEST_NULL);
OBJECT(File, 9FILE_NULL, FILE_NULL);

void *const _ZN3MPI6BOTTOME = MPI_BOTTOM;
void *const _ZN3MPI8IN_PLACEE = MPI_IN_PLACE;
const char **_ZN3MPI9ARGV_NULLE, ***_ZN3MPI10ARGVS_NULLE;
int _ZN3MPI9mpi_errnoE;

// MPI::InitializeIntercepts()
void _ZN3MPI20InitializeInterceptsEv(void) {}

// MPI::Comm::Comm(), as a base class and as a whole object
void _ZN3MPI4CommC2Ev(weft_cxx_object *comm) {
    *comm = WEFT_CXX_OBJECT(Comm, OPENMPI_COMM_NULL);
}

void _ZN3MPI4CommC1Ev(weft_cxx_object *comm) {
    _ZN3MPI4CommC2Ev(comm);
}

// MPI::Comm::Comm(const Comm_Null &), likewise
void _ZN3MPI4CommC2ERKNS_9Comm_NullE(weft_cxx_object *comm, const weft_cxx_object *other) {
    *comm = WEFT_CXX_OBJECT(Comm, other->handle);
}

void _ZN3MPI4CommC1ERKNS_9Comm_NullE(weft_cxx_object *comm, const weft_cxx_object *other) {
    _ZN3MPI4CommC2ERKNS_9Comm_NullE(comm, other);
}

// These call the names that profiling tools wrap, as the inline methods do.
__typeof__(PMPI_Type_free) MPI_Type_free;
__typeof__(PMPI_Win_free) MPI_Win_free;
__typeof__(PMPI_File_close) MPI_File_close;

// MPI::Datatype::Free()
void _ZN3MPI8Datatype4FreeEv(weft_cxx_object *type) {
    MPI_Type_free((MPI_Datatype *)&type->handle);
}

// MPI::Win::Free()
void _ZN3MPI3Win4FreeEv(weft_cxx_object *window) {
    MPI_Win_free((MPI_Win *)&window->handle);
}

// MPI::File::Close()
void _ZN3MPI4File5CloseEv(weft_cxx_object *file) {
    MPI_File_close((MPI_File *)&file->handle);
}
