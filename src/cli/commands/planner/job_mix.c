#include "cli/commands/planner/job_mix.h"

#include "base/word.h"

int weft_read_job_mix(const weft_arguments *arguments, weft_job_mix *mix) {
    *mix = (weft_job_mix){.seed = mix->seed,
                          .sensitive = 0.5,
                          .share = 0.3,
                          .pattern = -1,
                          .small = -1,
                          .latency = WEFT_LINK_LATENCY};
    const char *pattern = weft_option_text(arguments, "pattern", NULL);
    if (pattern) {
        mix->pattern = weft_word_find(pattern, "pattern", weft_job_patterns, WEFT_JOB_PATTERNS);
        if (mix->pattern < 0)
            return WEFT_ERR_INPUT;
    }
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &mix->share));
    WEFT_TRY(weft_option_number(arguments, "sensitive", 0, 1, &mix->sensitive));
    WEFT_TRY(weft_option_number(arguments, "small", 0, 1, &mix->small));
    return weft_option_duration(arguments, "latency", &mix->latency);
}
