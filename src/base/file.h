// Plain files, pipes and sockets, read and written to the end. All of these block.
#pragma once

#include "base/error.h"

// The whole of a file that a user has written, to be freed. Fails if it is not text, or too long.
int weft_read_text(const char *path, int most_mebibytes, char **text);

// False if the stream ends or fails first.
bool weft_read_all(int descriptor, void *bytes, size_t count);
bool weft_write_all(int descriptor, const void *bytes, size_t count);

// Reads until what has come ends with `end`, which is dropped. The text is to be freed. Gives NULL
// if the stream closes, `most` bytes come without that end, `watched` (or -1) becomes readable, or
// the deadline (or 0) passes.
char *weft_read_until(int descriptor, char end, size_t most, int watched, uint64_t deadline);

// Raises the limit on open files as far as it goes, and says whether that was any further.
bool weft_allow_descriptors(void);
