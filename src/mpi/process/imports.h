// What the program's executable asks of its libraries.
#pragma once

#include <stdbool.h>

// Whether it names a symbol that contains `text`, in any letter case. Libraries are not searched.
bool weft_program_imports(const char *text);
