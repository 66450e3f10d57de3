// Fortran's special constants, indices and strings.
#include "mpi/fortran/binding.h"

// Compilers align common blocks for vector loads, and the linker expects as much of these.
#define COMMON __attribute__((aligned(32)))
COMMON struct weft_common_1 mpipriv1_;
COMMON struct weft_common_2 mpipriv2_;
COMMON struct weft_common_text mpiprivc_;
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

MPI_Aint *weft_c_addresses(const int *addresses, int count) {
    MPI_Aint *wide = weft_resize(NULL, WEFT_MAX(count, 1), sizeof *wide);
    for (int index = 0; index < count; index++)
        wide[index] = addresses[index];
    return wide;
}

char *weft_c_text(const char *text, int length, bool keep_leading) {
    while (length && text[length - 1] == ' ')
        length--;
    while (length && !keep_leading && *text == ' ')
        text++, length--;
    char *copy = memcpy(weft_alloc((size_t)length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

char **weft_c_texts(const char *texts, int length, int count, int stride) {
    if (texts == &mpiprivc_.argv || texts == &WEFT_F08(argv_null))
        return MPI_ARGV_NULL;
    char **list = NULL;
    for (int index = 0;; index++) {
        list = weft_resize(list, (size_t)index + 1, sizeof *list);
        const char *next = texts + (size_t)index * stride * length;
        list[index] = weft_c_text(next, index == count ? 0 : length, false);
        if (index == count || (count < 0 && !*list[index])) {
            free(list[index]);
            list[index] = NULL;
            return list;
        }
    }
}

char ***weft_c_text_table(const char *texts, int length, int rows) {
    if (texts == &mpiprivc_.argvs || texts == &WEFT_F08(argvs_null) || rows < 0)
        return MPI_ARGVS_NULL;
    char ***table = weft_alloc_zero((size_t)rows + 1, sizeof *table);
    for (int row = 0; row < rows; row++)
        table[row] = weft_c_texts(texts + (size_t)row * length, length, -1, rows);
    return table;
}

void weft_free_texts(char **texts) {
    for (char **text = texts; text && *text; text++)
        free(*text);
    free(texts);
}

void weft_free_text_table(char ***table) {
    for (char ***row = table; row && *row; row++)
        weft_free_texts(*row);
    free(table);
}

void weft_fortran_text(char *to, int length, const char *text) {
    if (!strcmp(text, "\1"))
        return;
    memset(to, ' ', length);
    memcpy(to, text, strnlen(text, length));
}
