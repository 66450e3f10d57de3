// A stopped process as a folder of files, made and read by CRIU.
#pragma once

#include <sys/types.h>

#include "cli/keeper/link.h"

// What a warden must know of a rank, besides its files.
typedef struct {
    pid_t process;
    uint64_t inodes[WEFT_PIPES]; // of its pipes
    double dump_seconds, bytes;
} weft_image;

// Fails, with the reason, unless this host could restore a rank.
int weft_image_check_host(void);

// The same, more thoroughly: it also dumps a process of its own.
int weft_image_try(void);

// Leaves the process stopped, unless it fails. It sends the files, and fills in the last two
// members.
int weft_image_dump(weft_image *image, int link);

// Takes a WEFT_LINK_FILE or WEFT_LINK_PIECE.
int weft_image_receive(const weft_link_frame *frame);

// The process is stopped, has `pipes` in place of its old ones, and becomes the caller's child.
int weft_image_restore(const weft_image *image, const int pipes[WEFT_PIPES]);

// Removes the files, if there are any.
void weft_image_discard(void);
