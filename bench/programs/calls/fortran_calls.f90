! The calls of fortran.c's cases. They use mpif.h, since a peer's modules suit only its own compiler.
module fortran_calls
  use iso_c_binding, only: c_double, c_int
  implicit none
  include 'mpif.h'
contains
  subroutine fortran_ping_pong(sent, received, count, partner, sends) bind(c)
    real(c_double) :: sent(*), received(*)
    integer(c_int), value :: count, partner, sends
    integer :: error
    if (sends /= 0) then
      call MPI_Send(sent, count, MPI_DOUBLE_PRECISION, partner, 0, MPI_COMM_WORLD, error)
    else
      call MPI_Recv(received, count, MPI_DOUBLE_PRECISION, partner, 0, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE, error)
    end if
  end subroutine

  subroutine fortran_exchange(sent, received, count, source, destination) bind(c)
    real(c_double) :: sent(*), received(*)
    integer(c_int), value :: count, source, destination
    integer :: requests(2), statuses(MPI_STATUS_SIZE, 2), error
    call MPI_Irecv(received, count, MPI_DOUBLE_PRECISION, source, 0, MPI_COMM_WORLD, &
                   requests(1), error)
    call MPI_Isend(sent, count, MPI_DOUBLE_PRECISION, destination, 0, MPI_COMM_WORLD, &
                   requests(2), error)
    call MPI_Waitall(2, requests, statuses, error)
  end subroutine

  subroutine fortran_allreduce(values, count) bind(c)
    real(c_double) :: values(*)
    integer(c_int), value :: count
    integer :: error
    call MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE_PRECISION, MPI_MAX, &
                       MPI_COMM_WORLD, error)
  end subroutine

  subroutine fortran_bcast(values, count, root) bind(c)
    real(c_double) :: values(*)
    integer(c_int), value :: count, root
    integer :: error
    call MPI_Bcast(values, count, MPI_DOUBLE_PRECISION, root, MPI_COMM_WORLD, error)
  end subroutine

  subroutine fortran_alltoall(sent, received, count) bind(c)
    real(c_double) :: sent(*), received(*)
    integer(c_int), value :: count
    integer :: error
    call MPI_Alltoall(sent, count, MPI_DOUBLE_PRECISION, received, count, MPI_DOUBLE_PRECISION, &
                      MPI_COMM_WORLD, error)
  end subroutine
end module
