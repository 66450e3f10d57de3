// Dates as sacct prints them, and as spreadsheets save them again.

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/setting.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"

// A blank stands for any of the marks between the parts of a date.
static const char year_first[] = "%Y %m %d", day_first[] = "%d %m %Y", month_first[] = "%m %d %Y";
static const char digits[] = "0123456789";

static const char *scan_clock(const char *text, struct tm *moment) {
    const char *rest = strptime(text, "%T", moment) ?: strptime(text, "%R", moment);
    if (!rest || !weft_begins_with(rest + strspn(rest, " "), "AM|PM"))
        return rest;
    return strptime(text, "%I:%M:%S %p", moment) ?: strptime(text, "%I:%M %p", moment);
}

// Reads a date and a time of day from the start of `text`. Returns what follows them, or NULL.
static const char *scan(const char *text, const char *form, double *seconds) {
    char date[32] = "";
    for (size_t i = 0; i + 1 < sizeof date && text[i]; i++)
        date[i] = strchr("/.,-", text[i]) ? ' ' : text[i];
    struct tm moment = {0};
    const char *rest = strptime(date, form, &moment);
    if (!rest || moment.tm_year + 1900 < 1000)
        return NULL;
    text += rest - date;
    text += strspn(text, "Tt, ");
    rest = scan_clock(text, &moment);
    if (!rest && !*text && form == year_first) // pandas leaves out the time if all are midnight
        rest = text;
    if (!rest)
        return NULL;
    double fraction = 0;
    if (*rest == '.' && isdigit((unsigned char)rest[1]))
        rest = weft_scan_number(rest, &fraction) ?: rest;
    rest = strptime(rest, " %z", &moment) ?: strptime(rest, " UTC", &moment) ?: rest;
    int day = moment.tm_mday, offset = (int)moment.tm_gmtoff;
    *seconds = (double)(timegm(&moment) - offset) + fraction;
    return moment.tm_mday == day ? rest : NULL;
}

static bool reads_as(const char *text, const char *form, double *seconds) {
    const char *rest = scan(text, form, seconds);
    return rest && !*rest;
}

const char *weft_find_date_order(const char *text) {
    double seconds;
    for (const char *end; *text; text = end + strcspn(end, digits)) {
        end = text + strspn(text, digits);
        if (end - text == 4 && *end == '-') // pass over a date that begins with its year
            end += strspn(end, "0123456789-");
        if (end - text > 2 || (*end != '/' && *end != '-'))
            continue;
        bool by_day = scan(text, day_first, &seconds), by_month = scan(text, month_first, &seconds);
        if (by_day != by_month)
            return by_day ? day_first : month_first;
    }
    return NULL;
}

const char *weft_scan_moment(const char *text, const char *order, double *seconds) {
    const char *mark = text + strspn(text, digits);
    if (weft_word_among(mark, "|.0") && weft_scan_number(text, seconds))
        return NULL;
    if (*mark == '.') // nobody writes points with the month first
        order = day_first;
    if (reads_as(text, year_first, seconds) || reads_as(text, "%d %b %Y", seconds) ||
        reads_as(text, "%b %d %Y", seconds) || (order && reads_as(text, order, seconds)))
        return NULL;
    double other;
    bool by_day = reads_as(text, day_first, seconds),
         by_month = reads_as(text, month_first, &other);
    if (by_day && by_month)
        return *seconds == other ? NULL : "no date shows whether the day or the month is first";
    return by_day || by_month ? "other dates have the day and the month the other way round"
                              : "not a date with its year in full and a time of day";
}
