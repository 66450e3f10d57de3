// Open MPI's handles. A predefined one is the address of an exported object, which may be a copy in
// the program. Any other is the standard ABI's number with its sign extended, which is no address.
//
// A handle is never followed: programs pass anything for the arguments that a call ignores.
#pragma once

#include "base/base.h"
#include "mpi/entry/abi.h"
#include "openmpi/constants.h"

// Types that only Open MPI has, after those in abi.h.
#define MPI_2COMPLEX ((MPI_Datatype)0x2f3)
#define MPI_2DOUBLE_COMPLEX ((MPI_Datatype)0x2f4)
#define MPI_CXX_COMPLEX MPI_CXX_FLOAT_COMPLEX

typedef enum {
    WEFT_OPENMPI_Comm,
    WEFT_OPENMPI_Datatype,
    WEFT_OPENMPI_Errhandler,
    WEFT_OPENMPI_File,
    WEFT_OPENMPI_Group,
    WEFT_OPENMPI_Info,
    WEFT_OPENMPI_Message,
    WEFT_OPENMPI_Op,
    WEFT_OPENMPI_Request,
    WEFT_OPENMPI_Session,
    WEFT_OPENMPI_Win,
    WEFT_OPENMPI_SORTS
} weft_openmpi_sort;

enum {
    WEFT_OPENMPI_NUMBERS = 0x300, // above those of all predefined handles
    WEFT_OPENMPI_BUCKETS = 512,
    WEFT_OPENMPI_SMALLEST_OBJECT = 256,
};

typedef struct {
    const void *object; // NULL in an empty slot
    void *standard;
} weft_openmpi_slot;

#pragma GCC visibility push(hidden)
// An open hash table, with room at its end for every object to collide.
extern weft_openmpi_slot weft_openmpi_slots[2 * WEFT_OPENMPI_BUCKETS];
extern void *weft_openmpi_objects[WEFT_OPENMPI_NUMBERS];
#pragma GCC visibility pop

// The object's slot, or else an empty one.
WEFT_INLINE weft_openmpi_slot *weft_openmpi_slot_of(const void *object) {
    size_t bucket = (uintptr_t)object / WEFT_OPENMPI_SMALLEST_OBJECT % WEFT_OPENMPI_BUCKETS;
    weft_openmpi_slot *slot = &weft_openmpi_slots[bucket];
    while (weft_unlikely(slot->object != object) && slot->object)
        slot++;
    return slot;
}

// To the standard ABI. What is no handle becomes 0, which is none there either.
WEFT_INLINE void *weft_openmpi_in(const void *handle) {
    if ((intptr_t)handle < 0)
        return WEFT_HANDLE(void *, WEFT_NUMBER(handle));
    return weft_openmpi_slot_of(handle)->standard;
}

// From the standard ABI.
WEFT_INLINE void *weft_openmpi_out(const void *handle) {
    uint32_t number = WEFT_NUMBER(handle);
    if (number < WEFT_OPENMPI_NUMBERS)
        return weft_openmpi_objects[number];
    return (void *)(intptr_t)(int32_t)number;
}

// Fortran's handles and attribute keys are small positive numbers, with the predefined ones first.
WEFT_EXPORT MPI_Fint weft_openmpi_c2f(weft_openmpi_sort sort, const void *handle);
WEFT_EXPORT void *weft_openmpi_f2c(weft_openmpi_sort sort, MPI_Fint handle);
int weft_openmpi_key_in(int key);
int weft_openmpi_key_out(int key);

// The Fortran handle or key for a number that is not a request's or a message's.
MPI_Fint weft_openmpi_fortran_of(uint32_t number);
