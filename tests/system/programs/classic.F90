! Fortran's older bindings: mpif.h, or with -DMODULE the mpi module. Prints the library's name.
module classic
#ifdef MODULE
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: rank, ranks, error, raised = 0
contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds .and. error == MPI_SUCCESS) return
    print *, 'failed: ', what, error
    error stop
  end subroutine

  subroutine test_messages()
    integer :: requests(2), statuses(MPI_STATUS_SIZE, 2), status(MPI_STATUS_SIZE), found(2), n
    integer, volatile :: got(3)
    logical :: flag
    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(got, 3, MPI_INTEGER, MPI_ANY_SOURCE, 4, MPI_COMM_WORLD, requests(2), error)
    call MPI_Send([rank, 7], 2, MPI_INTEGER, mod(rank + 1, ranks), 4, MPI_COMM_WORLD, error)
    call MPI_Waitany(2, requests, n, status, error)
    call check(n == 2 .and. status(MPI_SOURCE) == got(1) .and. status(MPI_TAG) == 4, 'Waitany')
    call MPI_Get_count(status, MPI_INTEGER, n, error)
    call check(n == 2, 'Get_count')
    call MPI_Testany(2, requests, n, flag, MPI_STATUS_IGNORE, error)
    call check(flag .and. n == MPI_UNDEFINED .and. all(MPI_STATUS_IGNORE == 0), 'Testany')
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, requests(2), error)
    call MPI_Waitsome(2, requests, n, found, statuses, error)
    call check(n == 1 .and. found(1) == 2 .and. statuses(MPI_SOURCE, 1) == MPI_PROC_NULL, 'Waitsome')
  end subroutine

  subroutine multiply(in, inout, n, type)
    integer :: n, type
    double precision :: in(n), inout(n)
    if (type == MPI_DOUBLE_PRECISION) inout = in * inout
  end subroutine

  subroutine test_collectives()
    double precision :: values(2)
    integer, volatile :: word
    integer(MPI_ADDRESS_KIND) :: address(1)
    integer :: op, placed
    values = 2
    call MPI_Op_create(multiply, .true., op, error)
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_DOUBLE_PRECISION, op, MPI_COMM_WORLD, error)
    call check(all(nint(values) == 2**ranks), 'Allreduce in place')
    call MPI_Op_free(op, error)
    word = rank
    call MPI_Get_address(word, address(1), error)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, placed, error)
    call MPI_Type_commit(placed, error)
    call MPI_Bcast(MPI_BOTTOM, 1, placed, ranks - 1, MPI_COMM_WORLD, error)
    call check(word == ranks - 1, 'Bcast from MPI_BOTTOM')
    call MPI_Type_free(placed, error)
#ifdef MODULE
    call check(MPI_Aint_diff(MPI_Aint_add(address(1), 8_8), address(1)) == 8, 'addresses')
#endif
  end subroutine

  subroutine test_strings()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(8) :: value
    integer :: info, length
    logical :: flag
    call MPI_Comm_set_name(MPI_COMM_SELF, ' alone  ', error)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, error)
    call check(name == ' alone' .and. length == 6, 'names')
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, '  key ', ' a b  ', error)
    value = 'unset'
    call MPI_Info_get(info, 'other', 8, value, flag, error)
    call check(.not. flag .and. value == 'unset', 'a missing key')
#ifndef OPEN_MPI
    length = 2
    call MPI_Info_get_string(info, 'key', length, value, flag, error)
    call check(flag .and. value == 'a' .and. length == 3, 'Info_get_string')
#endif
    call MPI_Info_free(info, error)
  end subroutine

  subroutine add_state(comm, key, state, old, new, keep, code)
    integer :: comm, key, code
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: keep
    new = old + state
    keep = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
    code = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code, ignored
    if (comm /= MPI_COMM_WORLD) call MPI_Error_class(code, raised, ignored)
  end subroutine

  subroutine test_callbacks()
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key, old_key, narrow, copy, handler, code
    logical :: flag
    call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN, key, 5_8, error)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, old_key, 0, error)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_8**40, error)
    call MPI_Attr_put(MPI_COMM_WORLD, old_key, -3, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Comm_get_attr(copy, key, value, flag, error)
    call check(flag .and. value == 2_8**40 + 5, 'a copied attribute')
    call MPI_Attr_get(copy, old_key, narrow, flag, error)
    call check(flag .and. narrow == -3, 'an attribute of MPI-1')
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, error)
    call check(flag .and. value == huge(0), 'MPI_TAG_UB')
    call MPI_Comm_create_errhandler(note_error, handler, error)
    call MPI_Comm_set_errhandler(copy, handler, error)
    call MPI_Send([0, 0], 1, MPI_INTEGER, ranks, 0, copy, code)
    call check(code /= MPI_SUCCESS .and. raised == MPI_ERR_RANK, 'an error handler')
    call MPI_Errhandler_free(handler, error)
    call MPI_Comm_free(copy, error)
  end subroutine

  subroutine negate(comm, key, state, old, new, keep, code)
    integer :: comm, key, state, old, new, code
    logical :: keep
    new = state - old
    keep = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_value(comm, key, value, state, code)
    integer :: comm, key, value, state, code
    raised = value * state
    code = MPI_SUCCESS
  end subroutine

  subroutine test_narrow_callbacks()
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key, copy
    logical :: flag
    call MPI_Keyval_create(negate, note_value, key, -2, error)
    call MPI_Attr_put(MPI_COMM_SELF, key, 5, error)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, error)
    call MPI_Comm_get_attr(copy, key, value, flag, error)
    call check(flag .and. value == -7, 'the sign of a copied attribute')
    call MPI_Comm_free(copy, error)
    call check(raised == 14, 'the arguments of a delete function')
  end subroutine

  subroutine query(state, status, code)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), code
    status(MPI_TAG) = int(state)
    code = MPI_SUCCESS
  end subroutine

  subroutine discard(state, code)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: code
    state = -state
    code = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, code)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: code
    state = state + merge(10, 1, complete)
    code = MPI_SUCCESS
  end subroutine

  subroutine test_generalized()
    integer(MPI_ADDRESS_KIND), volatile :: state
    integer :: request, status(MPI_STATUS_SIZE)
    state = 100
    call MPI_Grequest_start(query, discard, cancel, state, request, error)
    call MPI_Cancel(request, error)
    call MPI_Grequest_complete(request, error)
    call MPI_Cancel(request, error)
    call MPI_Wait(request, status, error)
    call check(status(MPI_TAG) == 111 .and. state == -111, 'a generalized request')
  end subroutine

  subroutine test_topologies()
    integer :: comm, dims(2), coords(2), in, out
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.false., .true.], .false., comm, error)
    call MPI_Cart_get(comm, 2, dims, periods, coords, error)
    call check(all(periods .eqv. [.false., .true.]) .and. coords(1) == rank, 'Cart_get')
    call MPI_Comm_free(comm, error)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, error)
    call MPI_Dist_graph_neighbors_count(comm, in, out, weighted, error)
    call check(in == 1 .and. .not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(comm, error)
  end subroutine

  subroutine test_windows_and_files()
    integer, volatile :: slots(ranks)
    integer(MPI_ADDRESS_KIND) :: bytes
    integer(MPI_OFFSET_KIND) :: length
    integer :: window, file, other
    logical :: flag
    slots = -1
    call MPI_Win_create(slots, 4_8 * ranks, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, flag, error)
    call check(flag .and. bytes == 4 * ranks, 'MPI_WIN_SIZE')
    call MPI_Win_fence(0, window, error)
    do other = 0, ranks - 1
      call MPI_Put(rank, 1, MPI_INTEGER, other, int(rank, 8), 1, MPI_INTEGER, window, error)
    end do
    call MPI_Win_fence(0, window, error)
    call check(all(slots == [(other, other=0, ranks - 1)]), 'Put')
    call MPI_Win_free(window, error)
    call MPI_File_open(MPI_COMM_WORLD, 'ranks  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, &
                       file, error)
    call MPI_File_write_ordered(file, slots, ranks, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    call MPI_File_close(file, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    inquire (file='ranks', size=length)
    call check(file == MPI_FILE_NULL .and. length == 4 * ranks**2, 'a file')
  end subroutine
end module

program main
  use classic
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call check(MPI_Wtime() > 0 .and. MPI_Wtick() < 1, 'the clock')
  call test_messages()
  call test_collectives()
  call test_strings()
  call test_callbacks()
  call test_narrow_callbacks()
  call test_generalized()
  call test_topologies()
  call test_windows_and_files()
  call MPI_Get_library_version(version, length, error)
  if (rank == 0) print '(a)', version(:length)
  call MPI_Finalize(error)
end program
