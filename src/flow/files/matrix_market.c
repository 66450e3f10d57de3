// Reads a matrix of bytes in NIST's Matrix Market format, which counts rows and columns from 1. A
// row is a sender. A symmetric file holds only the lower triangle.

#include <math.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "flow/files/formats.h"
#include "flow/traffic.h"

typedef struct {
    weft_text *text;
    weft_traffic *traffic;
    bool dense, symmetric;
    double size, entries;
} matrix;

static int read_banner(matrix *in) {
    const char *line;
    while ((line = weft_text_line(in->text)) && !strcasestr(line, "%MatrixMarket"))
        continue;
    if (weft_has_word(line, "pattern|complex|skew|hermitian|vector"))
        return weft_text_fail(in->text, "traffic needs a matrix of bytes: integer or real, and "
                                        "general or symmetric");
    in->dense = weft_has_word(line, "array");
    in->symmetric = weft_has_word(line, "symmetric");
    return WEFT_OK;
}

// The next line that is neither empty nor a comment, or NULL.
static char *next_line(matrix *in) {
    for (char *line; (line = weft_text_line(in->text));) {
        line += strspn(line, ",;\"");
        if (*line && *line != '%')
            return line;
    }
    return NULL;
}

static int read_numbers(matrix *in, int count, double *numbers) {
    const char *rest = next_line(in);
    if (!rest)
        return weft_text_fail(in->text, "the matrix is cut short");
    for (int i = 0; rest && i < count; i++) {
        rest = weft_scan_number(rest, &numbers[i]);
        if (rest && !(numbers[i] >= 0 && numbers[i] <= 1e18))
            return weft_text_fail(in->text, "a number is negative or too large");
        if (rest)
            rest += strspn(rest, " \t,;\"");
    }
    if (!rest || *rest)
        return weft_text_fail(in->text, "expected %d numbers on this line", count);
    return WEFT_OK;
}

static bool is_index(const matrix *in, double number) {
    return number >= 1 && number <= in->size && number == floor(number);
}

static int add_entry(matrix *in, double row, double column, double bytes) {
    if (!is_index(in, row) || !is_index(in, column))
        return weft_text_fail(in->text, "rows and columns run from 1 to %.0f", in->size);
    if (bytes == 0)
        return WEFT_OK;
    int from = (int)row - 1, to = (int)column - 1;
    WEFT_TEXT_TRY(in->text, weft_traffic_add(in->traffic, (weft_demand){from, to, bytes, 0}));
    if (in->symmetric && from != to)
        WEFT_TEXT_TRY(in->text, weft_traffic_add(in->traffic, (weft_demand){to, from, bytes, 0}));
    return WEFT_OK;
}

static int read_dense(matrix *in) {
    for (int column = 1; column <= in->size; column++) {
        for (int row = in->symmetric ? column : 1; row <= in->size; row++) {
            double bytes = 0;
            WEFT_TRY(read_numbers(in, 1, &bytes));
            WEFT_TRY(add_entry(in, row, column, bytes));
        }
    }
    return WEFT_OK;
}

static int read_sparse(matrix *in) {
    for (long i = 0; i < (long)in->entries; i++) {
        double entry[3] = {0};
        WEFT_TRY(read_numbers(in, 3, entry));
        WEFT_TRY(add_entry(in, entry[0], entry[1], entry[2]));
    }
    return WEFT_OK;
}

int weft_read_matrix_market(weft_text *text, weft_traffic *traffic) {
    matrix in = {.text = text, .traffic = traffic};
    double sizes[3] = {0};
    WEFT_TRY(read_banner(&in));
    WEFT_TRY(read_numbers(&in, in.dense ? 2 : 3, sizes));
    in.size = sizes[0];
    in.entries = sizes[2];
    if (sizes[1] != in.size || in.size > WEFT_MAX_RANKS || !is_index(&in, in.size))
        return weft_text_fail(text, "a matrix must be square, with from 1 to %d rows",
                              WEFT_MAX_RANKS);
    traffic->ranks = WEFT_MAX(traffic->ranks, (int)in.size);
    WEFT_TRY(in.dense ? read_dense(&in) : read_sparse(&in));
    if (next_line(&in))
        return weft_text_fail(text, "the matrix has more entries than its first line says");
    return WEFT_OK;
}
