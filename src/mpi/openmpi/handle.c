#include "mpi/openmpi/handle.h"

#include "mpi/entry/handle.h"

enum { FIRST_MADE = 128 }; // in Fortran, of the handles that are not predefined

weft_openmpi_slot weft_openmpi_slots[2 * WEFT_OPENMPI_BUCKETS];
void *weft_openmpi_objects[WEFT_OPENMPI_NUMBERS];

static uint8_t fortran_by_number[WEFT_OPENMPI_NUMBERS];
static void *objects_by_fortran[WEFT_OPENMPI_SORTS][FIRST_MADE];

// Where several objects stand for one handle, programs are given the first.
__attribute__((constructor)) static void index_objects(void) {
    static const struct {
        weft_openmpi_sort sort;
        uint8_t fortran;
        void *standard, *object;
    } predefined[] = {
#define X(sort, name, fortran, object) {WEFT_OPENMPI_##sort, fortran, name, object},
        WEFT_OPENMPI_PREDEFINED(X)
#undef X
    };
    for (size_t i = WEFT_COUNT(predefined); i-- > 0;) {
        void *object = predefined[i].object, *standard = predefined[i].standard;
        *weft_openmpi_slot_of(object) = (weft_openmpi_slot){object, standard};
        weft_openmpi_objects[WEFT_NUMBER(standard)] = object;
        fortran_by_number[WEFT_NUMBER(standard)] = predefined[i].fortran;
        objects_by_fortran[predefined[i].sort][predefined[i].fortran] = object;
    }
}

// The lowest number of a handle that is not predefined.
static uint32_t first_number(weft_openmpi_sort sort) {
    static const weft_handles *const tables[WEFT_OPENMPI_SORTS] = {
        [WEFT_OPENMPI_Comm] = &weft_comm_table,
        [WEFT_OPENMPI_Datatype] = &weft_type_table,
        [WEFT_OPENMPI_Errhandler] = &weft_errhandler_table,
        [WEFT_OPENMPI_File] = &weft_file_table,
        [WEFT_OPENMPI_Group] = &weft_group_table,
        [WEFT_OPENMPI_Info] = &weft_info_table,
        [WEFT_OPENMPI_Op] = &weft_op_table,
        [WEFT_OPENMPI_Session] = &weft_session_table,
        [WEFT_OPENMPI_Win] = &weft_window_table,
    };
    return tables[sort] ? tables[sort]->prefix : 1u << 31;
}

MPI_Fint weft_openmpi_c2f(weft_openmpi_sort sort, const void *handle) {
    uint32_t number = WEFT_NUMBER(weft_openmpi_in(handle));
    if (number >= WEFT_OPENMPI_NUMBERS)
        return (MPI_Fint)(number - first_number(sort) + FIRST_MADE);
    return number ? fortran_by_number[number] : -1;
}

void *weft_openmpi_f2c(weft_openmpi_sort sort, MPI_Fint handle) {
    if (handle < FIRST_MADE)
        return handle < 0 ? NULL : objects_by_fortran[sort][handle];
    uint32_t number = first_number(sort) + (uint32_t)handle - FIRST_MADE;
    return (void *)(intptr_t)(int32_t)number;
}

MPI_Fint weft_openmpi_fortran_of(uint32_t number) {
    if (number < WEFT_OPENMPI_NUMBERS)
        return fortran_by_number[number];
    return (MPI_Fint)(number & WEFT_SERIAL_MASK) + FIRST_MADE;
}

int weft_openmpi_key_in(int key) {
    if (key == OPENMPI_FT) // whether jobs outlive their ranks; this one is always false too
        return MPI_WTIME_IS_GLOBAL;
    if (key < FIRST_MADE)
        return (int)weft_openmpi_predefined_key_in(key);
    return (int)(weft_keyval_table.prefix + (uint32_t)key - FIRST_MADE);
}

int weft_openmpi_key_out(int key) {
    if (weft_is_predefined((uint32_t)key))
        return (int)weft_openmpi_predefined_key_out(key);
    return weft_openmpi_fortran_of((uint32_t)key);
}
