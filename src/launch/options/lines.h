// Files of words in lines: host files, rank files and files of programs.
#pragma once

#include "base/words.h"

typedef int weft_line_reader(char *line, void *context);

// Calls `take` with each line that is neither blank nor a comment, and adds the file and line to
// its errors. The lines last, and may be changed.
int weft_read_lines(const char *path, weft_line_reader *take, void *context);

// Splits a line in place, up to a word that begins with #. Quotes join. Free `items` in any case.
int weft_split_words(char *line, weft_words *words);

// Drops a comment, and the blanks on both sides of each of the `signs`.
void weft_close_up(char *line, const char *signs);
