! The modules that have code or data in the library: handles, statuses and constants.

module mpi_f08_types
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64, real128
  implicit none
  private :: c_int, int8, int16, int32, int64, real32, real64, real128

  type, bind(C) :: MPI_Status
    integer(c_int) :: count_lo, count_hi_and_cancelled
    integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
  end type

  interface
    subroutine MPI_Status_f2f08(f_status, f08_status, ierror)
      import
      integer, intent(in) :: f_status(*)
      type(MPI_Status), intent(out) :: f08_status
      integer, optional, intent(out) :: ierror
    end subroutine

    subroutine MPI_Status_f082f(f08_status, f_status, ierror)
      import
      type(MPI_Status), intent(in) :: f08_status
      integer, intent(out) :: f_status(*)
      integer, optional, intent(out) :: ierror
    end subroutine

    subroutine MPI_F_sync_reg(buf)
      type(*), asynchronous :: buf(..)
    end subroutine
  end interface

  include 'types.inc'
end module

module mpi_f08_compile_constants
  use mpi_f08_types
  implicit none
  include 'constants.inc'
end module
