// Loads plug-ins (include/weft_module.h). A module's position names it on the wire, so every rank
// loads the same ones in the same order, and none is ever unloaded.
#pragma once

#include "control/choose.h"

// Opens the file, and fails unless weft_plugin_add would succeed. The slots stay as they are.
int weft_plugin_check(const char *path);

// Adds its modules, unless they are there already. Leaves `*callback` alone unless it has a policy.
int weft_plugin_add(const char *path, weft_callback_policy *callback);

// Adds those in WEFT_PLUGINS, and adopts the last policy among them.
int weft_plugins_start(void);
