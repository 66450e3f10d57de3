! Lists of strings, and the callbacks of a data representation, through the mpi module.
module negated
  use mpi
  implicit none
contains

  subroutine extent_of(type, extent, state, error)
    integer :: type, error
    integer(MPI_ADDRESS_KIND) :: extent, state
    extent = 4
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, type == MPI_INTEGER .and. state == 7)
  end subroutine

  subroutine negate(values, type, count, stored, position, state, error)
    integer :: values(*), type, count, stored(count), error
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    stored = -values(position + 1:position + count)
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, type == MPI_INTEGER .and. state == 7)
  end subroutine

  subroutine test_datarep()
    integer :: file, back(2), error
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, error)
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, negate, extent_of, 7_8, error)
    call MPI_File_open(MPI_COMM_SELF, 'values', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, &
                       file, error)
    call MPI_File_set_view(file, 0_8, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL, error)
    call MPI_File_write_at(file, 0_8, [3, 4], 2, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    call MPI_File_read_at(file, 0_8, back, 2, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    if (any(back /= [-3, -4])) error stop 'a data representation'
    call MPI_File_close(file, error)
  end subroutine
end module

program main
  use negated
  character(8) :: words(2, 3), last, heard(2)
  integer :: family, error
  call MPI_Init(error)
  call MPI_Comm_get_parent(family, error)
  if (family == MPI_COMM_NULL) then
    call test_datarep()
    words(1, :) = [character(8) :: 'one', ' ', ' ']
    words(2, :) = [character(8) :: 'two', ' a b', ' ']
    call MPI_Comm_spawn_multiple(2, ['./a.out ', './a.out '], words, [1, 1], &
                                 [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_SELF, family, &
                                 MPI_ERRCODES_IGNORE, error)
    call MPI_Gather(last, 0, MPI_CHARACTER, heard, 8, MPI_CHARACTER, MPI_ROOT, family, error)
    if (heard(1) /= 'one' .or. heard(2) /= 'a b') error stop 'the arguments of spawned programs'
  else
    call get_command_argument(command_argument_count(), last)
    call MPI_Gather(last, 8, MPI_CHARACTER, heard, 0, MPI_CHARACTER, 0, family, error)
  end if
  call MPI_Comm_disconnect(family, error)
  call MPI_Finalize(error)
end program
