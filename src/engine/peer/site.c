#include "engine/peer/site.h"

#include <ifaddrs.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

// Two TCP segments carry 2,872 bytes of payload in 3,028, and draw an acknowledgement of 66.
static const double HEADROOM = 0.08;

weft_site_facts weft_site;

static weft_fabric *kept;
static double link_speed; // WEFT_BANDWIDTH, or zero

static int read_fabric(double speed, weft_fabric **fabric) {
    weft_fabric_options options = {speed, .routes = weft_setting("WEFT_ROUTES", NULL)};
    if (weft_fabric_open(weft_setting("WEFT_FABRIC", ""), &options, fabric))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_FABRIC: %s", weft_error_text());
    return WEFT_OK;
}

int weft_site_load_fabric(void) {
    if (kept)
        return WEFT_OK;
    double speed = link_speed;
    weft_fabric *fabric = NULL;
    {
        WEFT_WITHOUT_LOCK;
        WEFT_TRY(read_fabric(speed, &fabric));
    }
    if (kept) // by another thread, meanwhile
        weft_fabric_free(fabric);
    else
        kept = fabric;
    return WEFT_OK;
}

const weft_fabric *weft_site_fabric(void) {
    return kept;
}

void weft_site_forget(void) {
    weft_fabric_free(kept);
    kept = NULL;
}

int weft_site_locate_host(int *leaf, int *host) {
    const char *speed = weft_setting("WEFT_BANDWIDTH", NULL);
    if (speed && weft_parse_bandwidth(speed, &link_speed))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_BANDWIDTH: %s", weft_error_text());
    *leaf = *host = -1;
    weft_site = (weft_site_facts){.mapped = weft_setting("WEFT_FABRIC", NULL),
                                  .rated = speed,
                                  .host = -1,
                                  .bandwidth = link_speed,
                                  .headroom = HEADROOM};
    WEFT_TRY(weft_setting_number("WEFT_HEADROOM", &weft_site.headroom));
    if (weft_site.headroom > 1)
        return weft_fail(WEFT_ERR_INPUT, "WEFT_HEADROOM is a share from 0 to 1, such as 0.08");
    if (!weft_site.mapped)
        return WEFT_OK;
    weft_fabric *fabric = NULL;
    WEFT_TRY(read_fabric(link_speed, &fabric));
    if (!weft_fabric_host(fabric, weft_self.host, host)) {
        weft_site.host = *host;
        *leaf = weft_adapter_switch(fabric, *host);
        weft_site.bandwidth = 0;
        for (int i = fabric->rails.first[*host]; i < fabric->rails.first[*host + 1]; i++)
            weft_site.bandwidth += fabric->rate[weft_adapter_link(fabric, fabric->rails.items[i])];
    }
    weft_fabric_free(fabric);
    return WEFT_OK;
}

// Of the interfaces that have an address. Too high a guess only means less pacing.
static double fastest_interface(void) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return WEFT_DEFAULT_BANDWIDTH;
    int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    uint32_t megabits = 0;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
        struct ifreq request = {.ifr_data = (void *)&settings};
        strncat(request.ifr_name, each->ifa_name, IFNAMSIZ - 1);
        if (!each->ifa_addr || each->ifa_addr->sa_family == AF_PACKET ||
            !(each->ifa_flags & IFF_RUNNING) || ioctl(handle, SIOCETHTOOL, &request))
            continue;
        uint32_t speed = (uint32_t)settings.speed_hi << 16 | settings.speed;
        megabits = speed <= INT_MAX ? WEFT_MAX(megabits, speed) : megabits;
    }
    close(handle);
    freeifaddrs(interfaces);
    return megabits ? megabits * 1e6 / 8 : WEFT_DEFAULT_BANDWIDTH;
}

void weft_site_measure(void) {
    if (weft_site.bandwidth == 0)
        weft_site.bandwidth = fastest_interface();
}
