! Open MPI's mpi_f08 module, whose buffers are plain addresses. Prints the library's name.
module typed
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

  subroutine test_messages()
    integer, asynchronous :: got(2)
    integer, target :: room(100)
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    type(c_ptr) :: detached
    integer :: n
    requests(1) = MPI_REQUEST_NULL
    call MPI_Buffer_attach(room, 400)
    call MPI_Irecv(got, 2, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2))
    call MPI_Bsend([rank], 1, MPI_INTEGER, mod(rank + 1, ranks), 4, MPI_COMM_WORLD)
    call MPI_Waitall(2, requests, statuses)
    call MPI_Get_count(statuses(2), MPI_INTEGER, n)
    call check(n == 1 .and. statuses(2)%MPI_SOURCE == got(1), 'a status')
    call check(requests(2) == MPI_REQUEST_NULL .and. statuses(1)%MPI_TAG == MPI_ANY_TAG, 'Waitall')
    call MPI_Buffer_detach(detached, n)
    call check(n == 400 .and. c_associated(detached, c_loc(room)), 'Buffer_detach')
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

  subroutine test_arrays_of_handles()
    type(MPI_Datatype) :: pair, types(ranks), parts(2)
    integer(MPI_ADDRESS_KIND) :: places(2)
    integer :: values(ranks), counts(ranks), numbers(3), i
    call MPI_Type_create_struct(2, [1, 1], [0_8, 8_8], [MPI_INTEGER, MPI_REAL8], pair)
    call MPI_Type_get_contents(pair, 3, 2, 2, numbers, places, parts)
    call check(parts(1) == MPI_INTEGER .and. parts(2) == MPI_REAL8, 'Type_get_contents')
    call MPI_Type_free(pair)
    values = rank
    counts = 1
    types = MPI_INTEGER
    call MPI_Alltoallw(MPI_IN_PLACE, counts, counts, types, values, counts, &
                       [(4 * i, i=0, ranks - 1)], types, MPI_COMM_WORLD)
    call check(all(values == [(i, i=0, ranks - 1)]), 'Alltoallw')
  end subroutine

  logical function same_type(one, other)
    class(*), intent(in) :: one, other
    same_type = same_type_as(one, other)
  end function

  subroutine test_objects()
    type(MPI_Op) :: op
    type(MPI_Comm) :: copy
    integer(MPI_ADDRESS_KIND) :: value
    integer :: n, key
    logical :: flag
    n = rank
    call MPI_Op_create(greatest, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(n == ranks - 1, 'an operation')
    call MPI_Op_free(op)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 9_8)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy)
    call MPI_Comm_get_attr(copy, key, value, flag)
    call check(flag .and. value == 9 .and. copy /= MPI_COMM_WORLD, 'an attribute')
    call check(same_type(copy, copy) .and. .not. same_type(copy, op), 'polymorphic handles')
    call MPI_Comm_free(copy)
    call MPI_Sizeof([1d0], n)
    call check(n == 8, 'Sizeof')
  end subroutine
end module

program main
  use typed
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call test_messages()
  call test_arrays_of_handles()
  call test_objects()
  call MPI_Get_library_version(version, length)
  if (rank == 0) print '(a)', version(:length)
  call MPI_Finalize()
end program
