// Reads what Open MPI's monitoring writes. A line gives a kind, a rank, its peer and their totals:
//
//     E	0	1	1000 bytes	1 msgs sent
//
// E and I are the program's messages and the library's own, and S and R what one-sided calls sent
// and fetched. The lines of collectives count again what E and I hold.

#include <ctype.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "fabric/text.h"
#include "flow/files/formats.h"
#include "flow/traffic.h"

static int read_totals(char *line, weft_traffic *traffic) {
    static const char separators[] = " \t,;\"";
    char *rest, *words[5];
    for (size_t i = 0; i < WEFT_COUNT(words); i++)
        words[i] = strtok_r(i ? NULL : line, separators, &rest) ?: "";
    if (!weft_word_among(words[0], "E|I|S|R") || !isdigit((unsigned char)*words[1]))
        return WEFT_OK;
    long rank, peer, bytes;
    if (!weft_scan_whole(words[1], &rank) || !weft_scan_whole(words[2], &peer) ||
        !weft_scan_whole(words[3], &bytes) || !weft_word_among(words[4], "bytes"))
        return weft_fail(WEFT_ERR_INPUT, "expected two ranks and a size, as in 'E 0 1 1000 bytes'");
    if (rank >= WEFT_MAX_RANKS || peer >= WEFT_MAX_RANKS)
        return weft_fail(WEFT_ERR_INPUT, "a rank is over the limit of %d", WEFT_MAX_RANKS - 1);
    bool fetched = weft_word_among(words[0], "R");
    return weft_traffic_add(traffic, (weft_demand){(int)(fetched ? peer : rank),
                                                   (int)(fetched ? rank : peer), (double)bytes, 0});
}

int weft_read_monitoring(weft_text *text, weft_traffic *traffic) {
    for (char *line; (line = weft_text_line(text));)
        WEFT_TEXT_TRY(text, read_totals(line, traffic));
    return WEFT_OK;
}
