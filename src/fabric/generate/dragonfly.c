// The dragonfly of Kim, Dally, Scott and Abts (ISCA 2008). The routers of a group are all joined to
// each other, and every two groups by the same number of global cables.

#include "base/base.h"
#include "base/error.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/spec.h"

enum { GROUPS, ROUTERS, BETWEEN }; // in the shape's sizes

// The router of `group` that has the given one of the cables to `other`. A group's cables go round
// the groups that follow it, again and again, and are shared out among its routers in equal runs.
static int gateway(const weft_shape *shape, int group, int other, int cable) {
    int groups = shape->sizes[GROUPS], routers = shape->sizes[ROUTERS];
    int run = ((groups - 1) * shape->sizes[BETWEEN] + routers - 1) / routers;
    int place = cable * (groups - 1) + (other - group - 1 + groups) % groups;
    return group * routers + place / run;
}

// The destination chooses among the cables to its group.
static int through_gateway(const weft_fabric *fabric, int at, int goal, int host) {
    const weft_shape *shape = &fabric->shape;
    int group = at / shape->sizes[ROUTERS], other = goal / shape->sizes[ROUTERS];
    if (group == other)
        return goal;
    int cable = host % shape->sizes[BETWEEN], exit = gateway(shape, group, other, cable);
    return at == exit ? gateway(shape, other, group, cable) : exit;
}

// In the paper's balanced network, a router has half as many global cables as its group has
// routers.
static int take_cables_between(weft_spec *spec, long groups, long routers, long *between) {
    long others = WEFT_MAX(groups - 1, 1), fewest = (others + routers - 1) / routers;
    long global = WEFT_MAX((routers + 1) / 2, fewest);
    if (weft_spec_take(spec, "global") && weft_spec_take(spec, "between"))
        return weft_spec_fail(spec, "give either global or between, not both");
    WEFT_TRY(weft_spec_whole(spec, "global", fewest, WEFT_MAX_CABLES, &global));
    *between = routers * global / others;
    return weft_spec_whole(spec, "between", 1, WEFT_MAX_CABLES, between);
}

int weft_make_dragonfly(weft_spec *spec, weft_fabric *draft) {
    long groups = 0, routers = 0, hosts = 1, between;
    WEFT_TRY(weft_spec_whole(spec, "groups", 1, WEFT_MAX_SWITCHES, &groups));
    WEFT_TRY(weft_spec_whole(spec, "routers", 1, WEFT_MAX_SWITCHES, &routers));
    WEFT_TRY(weft_spec_whole(spec, "hosts", 1, WEFT_MAX_HOSTS, &hosts));
    WEFT_TRY(take_cables_between(spec, groups, routers, &between));
    double switches = (double)(groups * routers);
    double ends = switches * (routers - 1) + (double)between * groups * (groups - 1);
    WEFT_TRY(weft_admit_recipe(spec, switches * hosts, switches, ends / 2));
    draft->shape =
        (weft_shape){through_gateway, .detours = true, .sizes = {groups, routers, between}};
    weft_draft_switches(draft, "s", groups * routers);
    for (int node = 0; node < switches; node++) {
        for (int other = node + 1; other % routers; other++)
            weft_draft_join(draft, node, other, 0);
    }
    for (int group = 0; group < groups; group++) {
        for (int other = group + 1; other < groups; other++) {
            for (int cable = 0; cable < between; cable++)
                weft_draft_join(draft, gateway(&draft->shape, group, other, cable),
                                gateway(&draft->shape, other, group, cable), 0);
        }
    }
    weft_draft_add_hosts(draft, groups * routers, hosts);
    return WEFT_OK;
}
