// Job logs are often kept gzipped.
#pragma once

#include "fabric/text.h"

// Reads all of a file, gzipped or not, and closes it. Free the text even if this fails.
int weft_gunzip_text(weft_text *text, const char *name, int file);
