/* Plug-ins: modules and policies built outside Weft; docs/plug-ins.md shows how.
 *
 * A plug-in is a shared object that defines one weft_plugin with WEFT_PLUGIN. Its modules use the
 * same interfaces as Weft's own, which the headers below describe. Those may change between
 * releases, so WEFT_MODULE_VERSION is derived from them, and Weft refuses a plug-in that was built
 * against others. */
#ifndef WEFT_MODULE_H
#define WEFT_MODULE_H

#ifndef WEFT_VERSION /* Weft itself has them under other names */
#include "weft/engine/batch.h"
#include "weft/engine/cross_memory.h"
#include "weft/engine/doorbell.h"
#include "weft/engine/engine.h"
#include "weft/engine/epoch.h"
#include "weft/engine/filter.h"
#include "weft/engine/match.h"
#include "weft/engine/progress.h"
#include "weft/engine/rma.h"
#include "weft/engine/schedule.h"
#include "weft/engine/send_queue.h"
#include "weft/engine/stack.h"
#include "weft/engine/target.h"
#include "weft/engine/transfer.h"
#endif
#include "weft/version.h"
#include "weft_policy.h"

typedef struct {
    const char *slot;
    const weft_module *module; /* the first member of the slot's interface */
} weft_plugin_module;

typedef struct {
    const char *version;               /* set by WEFT_PLUGIN; first in every release */
    const weft_plugin_module *modules; /* ends with {0}; or NULL */
    weft_policy_function *policy;      /* or NULL */
    void *context;                     /* for `policy` */
} weft_plugin;

#define WEFT_PLUGIN(...)                                                                           \
    __attribute__((visibility("default")))                                                         \
    const weft_plugin weft_this_plugin = {.version = WEFT_MODULE_VERSION, __VA_ARGS__}

#endif
