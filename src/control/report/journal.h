// Partial reports: what the files of WEFT_TRAFFIC and WEFT_FINDINGS hold while a job runs.
//
// A job may be killed without warning, so nothing is left for its last moments. Each rank appends
// its own lines, and rewrites its counts in place, as its calls end. That may take a small share of
// its time; what is then left over, a thread writes soon after. A rank on a host that does not have
// the file sends its traffic up the tree of ranks instead. A failure to write is never an error.
#pragma once

#include "engine/channel/channel.h"

typedef enum { WEFT_TRAFFIC_REPORT, WEFT_FINDINGS_REPORT, WEFT_REPORTS } weft_report;

typedef struct {
    int32_t source, destination;
    uint64_t bytes, messages;
} weft_flow_count;

// What this rank has sent to the peer, and read from its windows: traffic that it knows nothing of.
void weft_channel_flows(const weft_channel *channel, weft_flow_count both[2]);

// The lines with which this job's partial file begins, to be freed; fewer bytes than this.
enum { WEFT_JOURNAL_HEAD = 256 };
char *weft_journal_head(weft_report report);

void weft_journals_prepare(void); // before the engine starts
void weft_journal_start(weft_report report, const char *path);

// Start and end the thread, if there is a journal.
void weft_journals_resume(void);
void weft_journals_pause(void);

// Writes what is left, unless that would have to wait. For a rank that is about to abort.
void weft_journals_save(void);

// Writes what is left, and nothing more from then on.
void weft_journals_stop(void);

// Nanoseconds since the start, without those that the program's calls spent on the journals.
uint64_t weft_journal_time(void);
