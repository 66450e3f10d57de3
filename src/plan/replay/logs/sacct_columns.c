#include "plan/replay/logs/sacct_columns.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/base.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "flow/files/cells.h"

static const weft_sacct_column columns[] = {
    {"JobID", SACCT_JOB_NUMBER, SACCT_ID},
    {"JobIDRaw", SACCT_JOB_NUMBER, SACCT_RAW_ID},
    {"JobName", SACCT_FREE_TEXT, SACCT_NAME},
    {"State|JobState", SACCT_STATE_NAME, SACCT_STATE},
    {"Submit|SubmitTime", SACCT_MOMENT, SACCT_SUBMIT},
    {"Eligible|EligibleTime", SACCT_MOMENT, SACCT_ELIGIBLE},
    {"Start|StartTime", SACCT_MOMENT, SACCT_START},
    {"End|EndTime", SACCT_MOMENT, SACCT_END},
    {"Elapsed", SACCT_SPAN, SACCT_ELAPSED},
    {"ElapsedRaw", SACCT_COUNT, SACCT_SECONDS},
    {"Timelimit", SACCT_SPAN, SACCT_LIMIT},
    {"TimelimitRaw|TimelimitR", SACCT_COUNT, SACCT_MINUTES}, // its usual width cuts the heading
    {"NNodes|AllocNodes|NumNodes", SACCT_COUNT, SACCT_HOSTS},
    {"NCPUS|AllocCPUS|NumCPUs", SACCT_COUNT, SACCT_CORES},
    {"AllocTRES", SACCT_COMMA_LIST, SACCT_RESOURCES},
    {"NodeList", SACCT_COMMA_LIST, SACCT_HOST_LIST},
    {"Cluster", SACCT_WORD, SACCT_CLUSTER},
    {"Comment|AdminComment|SystemComment|Constraints|Container|Extra|Licenses|McsLabel|StdErr|"
     "StdIn|StdOut|SubmitLine|WCKey|WorkDir",
     SACCT_FREE_TEXT, SACCT_UNUSED},
    {"Flags|Partition|QOSREQ|ReqReservation|ReqTRES|TRESUsageInAve|TRESUsageInMax|TRESUsageInMin|"
     "TRESUsageInTot|TRESUsageOutAve|TRESUsageOutMax|TRESUsageOutMin|TRESUsageOutTot",
     SACCT_COMMA_LIST, SACCT_UNUSED},
    {"AssocID|AveCPU|AveRSS|AveVMSize|ConsumedEnergy|ConsumedEnergyRaw|CPUTime|CPUTimeRAW|DBIndex|"
     "DerivedExitCode|ExitCode|GID|MaxDiskRead|MaxDiskWrite|MaxPages|MaxRSS|MaxVMSize|MinCPU|"
     "NTasks|Planned|PlannedCPU|PlannedCPURAW|Priority|QOSRAW|ReqCPUS|ReqMem|ReqNodes|Reserved|"
     "Restarts|ResvCPU|ResvCPURAW|Suspended|SystemCPU|TotalCPU|UID|UserCPU|WCKeyID",
     SACCT_QUANTITY, SACCT_UNUSED},
};

// The last three are pandas' and R's.
static const char no_value[] =
    "|Unknown|None|UNLIMITED|Partition_Limit|Partition+|INVALID|NaT|NaN|NA";

const weft_sacct_column *weft_sacct_find_column(const char *heading) {
    static const weft_sacct_column other = {"", SACCT_WORD, SACCT_UNUSED};
    char name[32] = ""; // "Job ID" and job_id are JobID
    for (size_t length = 0; *heading && length + 1 < sizeof name; heading++) {
        if (!strchr(" _", *heading))
            name[length++] = *heading;
    }
    for (size_t i = 0; i < WEFT_COUNT(columns); i++) {
        if (weft_word_among(name, columns[i].headings))
            return &columns[i];
    }
    return &other;
}

// Reads "2-" as sacct has it, or "2 days " as pandas has it. Returns what follows.
static const char *scan_days(const char *text, double *days) {
    const char *rest = isdigit((unsigned char)*text) ? weft_scan_number(text, days) : NULL;
    if (rest && *rest == '-')
        return rest + 1;
    if (rest && weft_begins_with(rest, " day"))
        return rest + strspn(rest, " days,");
    *days = 0;
    return text;
}

// [DAYS-]HOURS:MINUTES:SECONDS, or MINUTES:SECONDS. A spreadsheet may take the first for a time of
// day, and a fixed width cuts the end from a long one, as in 14-00:00:+.
static bool scan_span(const char *text, double *seconds) {
    double days, parts[3] = {0};
    const char *clock = scan_days(text, &days), *rest = clock;
    bool has_days = clock != text;
    int count = 0;
    while (count < 3 && isdigit((unsigned char)*rest)) {
        rest = weft_scan_number(rest, &parts[count++]);
        if (!rest)
            return false;
        if (*rest != ':' || count == 3)
            break;
        rest++;
    }
    bool cut = has_days && !strcmp(rest, "+");
    int half_day = count == 3 ? weft_find_choice(rest, " AM| PM", "") : -1;
    if (half_day >= 0)
        parts[0] = fmod(parts[0], 12) + 12 * half_day;
    bool ended = half_day >= 0 || (count && !*rest && rest[-1] != ':');
    if (ended && count == 2 && !has_days) {
        *seconds = parts[0] * 60 + parts[1];
        return true;
    }
    *seconds = ((days * 24 + parts[0]) * 60 + parts[1]) * 60 + parts[2];
    return cut || (ended && count == 3);
}

// Without --noconvert, 1,536 nodes are 1.50K.
static bool scan_count(const char *text, double *count) {
    char plain[64];
    bool scaled = strpbrk(text, "KkMm");
    if (weft_plain_number(text, '|', !scaled, plain))
        return false;
    const char *unit = weft_scan_number(plain, count);
    if (!unit || *count < 0)
        return false;
    if (!*unit)
        return *count == floor(*count);
    *count *= toupper((unsigned char)*unit) == 'K' ? 1 << 10 : 1 << 20;
    return weft_word_among(unit, "K|M");
}

const char *weft_sacct_scan(weft_sacct_form form, const char *cell, const char *date_order,
                            double *value) {
    *value = -1;
    if (!isdigit((unsigned char)*cell) && weft_word_among(cell, no_value))
        return NULL;
    if (form == SACCT_MOMENT)
        return weft_scan_moment(cell, date_order, value);
    if (form == SACCT_SPAN)
        return scan_span(cell, value) ? NULL : "not a length of time";
    return scan_count(cell, value) ? NULL : "not a count";
}

bool weft_sacct_fits(const weft_sacct_column *column, const char *cell, const char *date_order) {
    static const char states[] = "BOOT_FAIL|CANCELLED|COMPLET|CONFIGUR|DEADLINE|FAILED|NODE_FAIL|"
                                 "OUT_OF_ME|PENDING|PREEMPTED|REQUEUE|RESIZING|REVOKED|RUNNING|"
                                 "SPECIAL|SUSPENDED|TIMEOUT";
    if (column->form == SACCT_FREE_TEXT)
        return true;
    if (strchr(cell, WEFT_SACCT_LINE_END))
        return false;
    double value;
    bool always_given = column->use == SACCT_SUBMIT || column->use == SACCT_ELAPSED ||
                        column->use == SACCT_HOSTS || column->use == SACCT_CORES;
    switch (column->form) {
    case SACCT_JOB_NUMBER:
        return isdigit((unsigned char)*cell) && strchr("._+", cell[strspn(cell, "0123456789")]);
    case SACCT_STATE_NAME:
        return weft_begins_with(cell, states);
    case SACCT_MOMENT:
    case SACCT_SPAN:
    case SACCT_COUNT:
        return *cell ? !weft_sacct_scan(column->form, cell, date_order, &value) : !always_given;
    case SACCT_QUANTITY:
        return isdigit((unsigned char)*cell) || weft_word_among(cell, no_value);
    default:
        return true;
    }
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    return length;
}

static bool is_used_heading(const char *text, size_t length) {
    char heading[16] = "";
    memcpy(heading, text, WEFT_MIN(length, sizeof heading - 1));
    return length && weft_sacct_find_column(heading)->use != SACCT_UNUSED;
}

static bool has_a_year(const char *line) {
    for (; *line; line++) {
        if (strspn(line, "0123456789") >= 4)
            return true;
    }
    return false;
}

// A header has several of the headings that matter. A title may use their words too, but sets them
// apart with single blanks, gives dates, or is the command itself.
const char *weft_find_sacct_header(const char *line) {
    enum { SURELY_A_HEADER = 6 };
    const char *first = NULL;
    int known = 0, others = 0;
    bool is_comment = *line == '#' || (*line == ';' && !strchr(line + 1, ';'));
    if (is_comment || strcasestr(line, "sacct ") || has_a_year(line))
        return NULL;
    for (size_t length; *line; line += WEFT_MAX(length, 1)) {
        length = word_length(line);
        bool goes_on = length && line[length] && strchr(" _", line[length]);
        size_t pair = goes_on ? length + 1 + word_length(line + length + 1) : length;
        if (line[pair] != ' ' && is_used_heading(line, pair)) // as in "Job ID,"
            length = pair;
        if (is_used_heading(line, length)) {
            first = first ?: line;
            known++;
        } else if (length && line[length] == ' ' && isalpha((unsigned char)line[length + 1])) {
            others++;
        }
    }
    return (known >= 2 && known > others) || known >= SURELY_A_HEADER ? first : NULL;
}
