// Fortran's indices and strings.
#include <string.h>

#include "base/base.h"
#include "base/words.h"
#include "mpi/entry/dialect.h"
#include "mpi/fortran/convert.h"

// Both ABIs have it, but the build for Open MPI's has no mpi.h that declares it.
int PMPI_Error_class(int errorcode, int *errorclass); // NOLINT(readability-redundant-declaration)

void weft_fortran_indices(int *indices, int count, int error) {
    int class = MPI_SUCCESS;
    if (error && count != 1)
        PMPI_Error_class(error, &class);
    if (class && class != weft_callers_class(MPI_ERR_IN_STATUS))
        return;
    for (int index = 0; index < count; index++)
        indices[index] += indices[index] != MPI_UNDEFINED;
}

static void *keep(weft_words *copies, void *memory) {
    weft_words_add(copies, memory);
    return memory;
}

MPI_Aint *weft_c_addresses(weft_words *copies, const int *addresses, int count) {
    MPI_Aint *wide = weft_resize(NULL, WEFT_MAX(count, 1), sizeof *wide);
    for (int index = 0; index < count; index++)
        wide[index] = addresses[index];
    return keep(copies, wide);
}

char *weft_c_text(weft_words *copies, const char *text, int length, bool keep_leading) {
    while (length && text[length - 1] == ' ')
        length--;
    while (length && !keep_leading && *text == ' ')
        text++, length--;
    return keep(copies, weft_format("%.*s", length, text));
}

char **weft_c_texts(weft_words *copies, const char *texts, int length, int count, int stride) {
    if (weft_fortran_is_argv_null(texts))
        return MPI_ARGV_NULL;
    weft_words list = {0};
    for (int index = 0; index != count; index++) {
        char *text = weft_c_text(copies, texts + (size_t)index * stride * length, length, false);
        if (count < 0 && !*text)
            break;
        weft_words_add(&list, text);
    }
    weft_words_add(&list, NULL); // so that even an empty list has its end
    return keep(copies, list.items);
}

char ***weft_c_text_table(weft_words *copies, const char *texts, int length, int rows) {
    if (weft_fortran_is_argvs_null(texts) || rows < 0)
        return MPI_ARGVS_NULL;
    char ***table = weft_alloc_zero((size_t)rows + 1, sizeof *table);
    for (int row = 0; row < rows; row++)
        table[row] = weft_c_texts(copies, texts + (size_t)row * length, length, -1, rows);
    return keep(copies, table);
}

void weft_fortran_text(char *to, int length, const char *text) {
    if (!strcmp(text, "\1"))
        return;
    memset(to, ' ', length);
    memcpy(to, text, strnlen(text, length));
}
