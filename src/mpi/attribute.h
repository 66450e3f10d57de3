// Attributes of communicators, datatypes and windows. Both functions run the program's callbacks,
// so the handles must be open.
#pragma once

#include "mpi/entry/handle.h"

// The caller holds the object of `from`. On failure `to` is left without attributes.
int weft_attributes_copy(weft_owner *from, weft_owner *to);

// Deletes them all, latest first. On failure the rest remain. Meanwhile the owner is `clearing`,
// and a callback that frees its object must leave the work to the call that is already doing so.
int weft_attributes_clear(weft_owner *owner);

// Sets one of the attributes that MPI defines, such as MPI_WIN_SIZE. A program in C is given the
// address of an int or an MPI_Aint, or for MPI_WIN_BASE the value itself.
void weft_attribute_predefine(weft_owner *owner, int keyval, MPI_Aint value);
