// Fortran's special constants, indices and strings.
#include <string.h>

#include "base/base.h"
#include "base/words.h"
#include "mpi/fortran/binding.h"

// Compilers align common blocks for vector loads, and the linker expects as much of these.
#define COMMON __attribute__((aligned(32)))
COMMON struct weft_common_1 mpipriv1_;
COMMON struct {
    MPI_Status statuses;
    int codes;
} mpipriv2_;
COMMON struct { char argvs, argv; } mpiprivc_;
COMMON int mpifcmb5_, mpifcmb9_, mpifcmba_;

int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, WEFT_F08(buffer_automatic), WEFT_F08(unweighted),
    WEFT_F08(weights_empty), WEFT_F08(errcodes_ignore);
COMMON MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
char WEFT_F08(argv_null), WEFT_F08(argvs_null);

// Programs whose `main` is in C call this by name with MPICH.
__attribute__((constructor)) void mpirinitf_(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
}

MPI_Status *weft_fortran_status(MPI_Status *status) {
    bool ignored = status == &mpipriv1_.status || status == &mpipriv2_.statuses ||
                   status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ ||
                   status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    return ignored ? MPI_STATUS_IGNORE : status;
}

int *weft_fortran_weights(int *weights) {
    if (weights == &mpifcmb5_ || weights == &WEFT_F08(unweighted))
        return MPI_UNWEIGHTED;
    return weights == &mpifcmb9_ || weights == &WEFT_F08(weights_empty) ? MPI_WEIGHTS_EMPTY
                                                                        : weights;
}

int *weft_fortran_codes(int *codes) {
    bool ignored = codes == &mpipriv2_.codes || codes == &WEFT_F08(errcodes_ignore);
    return ignored ? MPI_ERRCODES_IGNORE : codes;
}

void weft_fortran_indices(int *indices, int count, int error) {
    int class = MPI_SUCCESS;
    if (error && count != 1)
        PMPI_Error_class(error, &class);
    for (int index = 0; index < count && (!class || class == MPI_ERR_IN_STATUS); index++)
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
    if (texts == &mpiprivc_.argv || texts == &WEFT_F08(argv_null))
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
    if (texts == &mpiprivc_.argvs || texts == &WEFT_F08(argvs_null) || rows < 0)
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
