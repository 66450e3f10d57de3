// Loads plug-ins (include/weft_module.h). A module's position names it on the wire, so every rank
// loads the same ones in the same order, and none is ever unloaded.

#include <dlfcn.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "control/choice/change.h"
#include "control/choice/choose.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"
#include "weft_module.h"

static int open_plugin(const char *path, const weft_plugin **plugin) {
    // Without a slash, the loader would search its own folders.
    WEFT_SCOPED char *file = weft_format("%s%s", strchr(path, '/') ? "" : "./", path);
    void *object = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!object)
        return weft_fail(WEFT_ERR_INPUT, "cannot load the plug-in: %s", dlerror());
    *plugin = dlsym(object, "weft_this_plugin");
    if (!*plugin)
        return weft_fail(WEFT_ERR_INPUT, "%s is not a plug-in: it does not use WEFT_PLUGIN", path);
    if (strcmp((*plugin)->version, WEFT_MODULE_VERSION))
        return weft_fail(WEFT_ERR_INPUT, "%s was built for Weft %s, and this is %s; build it again",
                         path, (*plugin)->version, WEFT_MODULE_VERSION);
    return WEFT_OK;
}

static int add_modules(const weft_plugin *plugin, weft_slot *trial) {
    for (const weft_plugin_module *entry = plugin->modules; entry && entry->slot; entry++) {
        const weft_slot *named;
        WEFT_TRY(weft_slot_parse(entry->slot, &named));
        weft_slot *slot = trial ? &trial[__builtin_ctzll(named->bit)] : (weft_slot *)named;
        const char *name = entry->module->name;
        if (!name || !*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")] ||
            !strcmp(name, weft_auto.name) || !strcmp(name, weft_default.name))
            return weft_fail(WEFT_ERR_INPUT, "a module's name is made of a-z, 0-9 and '-', and is "
                                             "neither 'auto' nor 'default'");
        if (weft_module_position(slot, entry->module) < 0)
            WEFT_TRY(weft_slot_add(slot, entry->module));
    }
    return WEFT_OK;
}

int weft_plugin_check(const char *path) {
    const weft_plugin *plugin;
    WEFT_TRY(open_plugin(path, &plugin));
    weft_slot copies[WEFT_SLOTS];
    for (int i = 0; i < weft_slot_count; i++) {
        // The engine's thread may be adding a module beyond the count.
        copies[i] = (weft_slot){.name = weft_slots[i]->name, .count = weft_slots[i]->count};
        memcpy(copies[i].modules, weft_slots[i]->modules, copies[i].count * sizeof(void *));
    }
    if (add_modules(plugin, copies))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", path, weft_error_text());
    return WEFT_OK;
}

int weft_plugin_add(const char *path, weft_callback_policy *callback) {
    const weft_plugin *plugin;
    WEFT_TRY(weft_plugin_check(path));
    WEFT_TRY(open_plugin(path, &plugin));
    if (plugin->policy)
        *callback = (weft_callback_policy){plugin->policy, plugin->context};
    return add_modules(plugin, NULL);
}

int weft_plugins_start(void) {
    WEFT_SCOPED char *list = weft_copy_text(weft_setting("WEFT_PLUGINS", ""));
    for (char *rest = list; rest;) {
        const char *path = strsep(&rest, ":,");
        if (*path && weft_plugin_add(path, &weft_steering.callback))
            return weft_fail(WEFT_ERR_INPUT, "WEFT_PLUGINS: %s", weft_error_text());
    }
    return WEFT_OK;
}
