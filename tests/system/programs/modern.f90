! The mpi_f08 module: typed handles, large counts and array sections. Prints the library's name.
module modern
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: rank, ranks
contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, 'failed: ', what
    error stop
  end subroutine

  ! Each way of passing a section must do what an assignment does.
  subroutine test_sections()
    integer, asynchronous :: from(6, 5), to(7, 6)
    integer :: expected(7, 6), i, n
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
    from = reshape([(i, i=1, 30)], shape(from))
    expected = 0
    expected(7:3:-2, 1:4:3) = from(1:5:2, 2:3)
    to = 0
    call MPI_Sendrecv(from(1:5:2, 2:3), 6, MPI_INTEGER, 0, 0, to(7:3:-2, 1:4:3), 6, MPI_INTEGER, &
                      0, 0, MPI_COMM_SELF, status)
    call MPI_Get_count(status, MPI_INTEGER, n)
    call check(all(to == expected) .and. n == 6 .and. status%MPI_SOURCE == 0, 'blocking')

    to = 0
    expected(3, 4) = 0
    call MPI_Irecv(to(7:3:-2, 1:4:3), 5_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Isend(from(1:5:2, 2:3), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(to == expected) .and. all(requests == MPI_REQUEST_NULL), 'part of a section')

    to = 0
    expected = 0
    expected(2, 1:5) = ranks * from(3, :)
    call MPI_Iallreduce(from(3, :), to(2, 1:5), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call check(all(to == expected), 'a nonblocking collective')

    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Irecv(to(1, :), 7, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1), i)
    call MPI_Error_class(i, n)
    call check(n == MPI_ERR_BUFFER, 'a section that is too small')
  end subroutine

  subroutine greatest(in, inout, n, type)
    type(c_ptr), value :: in, inout
    integer :: n
    type(MPI_Datatype) :: type
    integer, pointer :: left(:), right(:)
    call c_f_pointer(in, left, [n])
    call c_f_pointer(inout, right, [n])
    if (type == MPI_INTEGER) right = max(left, right)
  end subroutine

  subroutine test_objects()
    type(MPI_Op) :: op
    type(MPI_Comm) :: copy
    type(MPI_Datatype) :: long
    type(MPI_Win) :: window
    type(c_ptr) :: base
    integer(MPI_COUNT_KIND) :: bytes
    integer(MPI_ADDRESS_KIND) :: value
    integer :: n, key
    logical :: flag
    n = rank
    call MPI_Op_create(greatest, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(n == ranks - 1, 'an operation')
    call MPI_Op_free(op)
    call MPI_Type_contiguous(2_MPI_COUNT_KIND**33, MPI_INTEGER, long)
    call MPI_Type_size(long, bytes)
    call check(bytes == 2_8**35, 'a large count')
    call MPI_Type_free(long)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8)
    call MPI_Comm_set_attr(comm=MPI_COMM_WORLD, attribute_val=9_8, comm_keyval=key)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy)
    call MPI_Comm_get_attr(copy, key, value, flag)
    call check(flag .and. value == 9 .and. copy /= MPI_COMM_WORLD, 'an attribute')
    call MPI_Win_allocate(8_8, 1, MPI_INFO_NULL, copy, base, window)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, flag)
    call check(flag .and. value == transfer(base, value), 'MPI_WIN_BASE')
    call MPI_Win_free(window)
    call MPI_Comm_free(copy)
    call MPI_Sizeof([1d0], n)
    call check(n == 8, 'Sizeof')
  end subroutine
end module

program main
  use modern
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call test_sections()
  call test_objects()
  call MPI_Get_library_version(version, length)
  if (rank == 0) print '(a)', version(:length)
  call MPI_Finalize()
end program
