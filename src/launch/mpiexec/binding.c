// Which processors each rank may use.
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/processors.h"
#include "base/setting.h"
#include "engine/host/hwloc.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/launch.h"

static bool wants_binding(void) {
    if (weft_launch.binding)
        return strcasecmp(weft_launch.binding, "none") != 0;
    bool described = weft_setting("HWLOC_SYNTHETIC", NULL) || weft_setting("HWLOC_XMLFILE", NULL);
    bool may_fit = described || weft_launch.size <= weft_processor_count();
    return weft_launch.size > 1 && may_fit;
}

// hwloc's plug-ins, which find devices, would take most of a small job's start-up time.
static int distribute(weft_distribution *distribution) {
    static const char plug_ins[] = "HWLOC_PLUGINS_PATH";
    const weft_hwloc_calls *hwloc;
    if (weft_hwloc_load(&hwloc))
        return weft_fail(WEFT_ERR_SYSTEM, "this needs hwloc: %s", weft_error_text());
    bool set_by_user = getenv(plug_ins);
    setenv(plug_ins, "", false);
    int error = hwloc->distribute(weft_launch.size, weft_launch.binding, distribution);
    if (!set_by_user)
        unsetenv(plug_ins);
    return error;
}

int weft_bind(weft_distribution *distribution) {
    *distribution = (weft_distribution){0};
    int error = wants_binding() ? distribute(distribution) : WEFT_OK;
    if (error && weft_launch.binding)
        return weft_fail(error, "-bind-to: %s", weft_error_text());
    if (!weft_launch.report_binding)
        return WEFT_OK;
    if (!distribution->bindings)
        fputs("mpiexec: the ranks are not bound\n", stderr);
    for (int rank = 0; distribution->bindings && rank < weft_launch.size; rank++)
        fprintf(stderr, "mpiexec: rank %d is bound to processors %s%s\n", rank,
                distribution->bindings[rank].list,
                distribution->simulated ? " of a simulated machine" : "");
    return WEFT_OK;
}

void weft_distribution_clear(weft_distribution *distribution) {
    for (int rank = 0; distribution->bindings && rank < weft_launch.size; rank++)
        free(distribution->bindings[rank].list);
    free(distribution->bindings);
}
