// The reader of rules, and the hysteresis of observations.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "check.h"
#include "control/choice/observation.h"
#include "control/choice/observe.h"
#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "modules/modules.h"

static uint64_t meaning_of(const char *text) {
    weft_policy policy = {0};
    if (weft_policy_parse(&policy, text, "file", WEFT_FROM_FILE))
        fprintf(stderr, "%s\n", weft_error_text());
    uint64_t hash = weft_policy_hash(&policy);
    CHECK_EQ(policy.count, 2);
    weft_policy_clear(&policy);
    return hash;
}

static void spelling_does_not_matter(void) {
    static const char *const alike[] = {
        "protocol = single-copy when bytes > 64K and preposted > 0.9\nflow = none\n",
        "PROTOCOL=Single_Copy WHEN bytes>=65537 AND preposted>90%\r\nFlow=None",
        ("\xef\xbb\xbf# a title; with a semicolon\n\n\tprotocol\t=\xc2\xa0single-copy when bytes > "
         "64 KiB and preposted > .9 # it's fast\rflow = 'none'\r"),
        "protocol = single-copy when preposted > 0.9 and bytes > 64k; flow = none;",
    };
    for (size_t i = 1; i < WEFT_COUNT(alike); i++)
        CHECK(meaning_of(alike[i]) == meaning_of(*alike));
    CHECK(meaning_of("protocol = single-copy when bytes >= 64K and preposted > 0.9\nflow = none") !=
          meaning_of(*alike));
    CHECK(meaning_of("flow = none when phase == 'a;b'\nflow = credit") !=
          meaning_of("flow = none when phase == 'a#b'\nflow = credit"));
}

static void wrong_rules_are_explained(void) {
    static const char *const cases[][2] = {
        {"protocl = eager", "did you mean 'protocol'"},
        {"protocol = eagre", "did you mean 'eager'"},
        {"protocol = eager wen bytes < 4", "did you mean 'when'"},
        {"protocol = eager when byts < 4", "did you mean 'bytes'"},
        {"protocol = eager when locality == remot", "did you mean 'remote'"},
        {"protocol = eager when class == latncy", "did you mean 'latency'"},
        {"protocol = eager when bytes =< 4", "operator"},
        {"protocol = eager when bytes < 4X", "4X"},
        {"protocol = eager when bytes < -4", "-4"},
        {"protocol = eager when bytes < 4 and bytes > 8", "no size meets"},
        {"protocol = eager when bytes < 4 or ranks > 2", "second rule"},
        {"protocol = eager when preposted > 90", "not a share"},
        {"protocol = eager when phase > a", "'==' or '!='"},
        {"protocol = eager when phase == 'a", "not closed"},
        {"protocol = eager when", "condition is missing"},
        {"protocol eager", "'=' must follow"},
        {"protocol =", "needs a module"},
        {"protocol = default", "default"},
        {"filter = none+checksum", "do not combine"},
        {"transport = auto", "but not transport"},
        {"transport = tcp when bytes > 4", "messages of every size"},
        {"allreduce = auto when preposted > 0.5", "alike by every rank"},
        {"alltoallv = auto when bytes > 4", "no size in common"},
    };
    for (size_t i = 0; i < WEFT_COUNT(cases); i++) {
        weft_policy policy = {0};
        char *text = weft_format("# first\r\nflow = none; flow = credit\n%s\n", cases[i][0]);
        CHECK_EQ(weft_policy_parse(&policy, text, "my.policy", WEFT_FROM_FILE), WEFT_ERR_INPUT);
        bool explained = strstr(weft_error_text(), "my.policy, line 3: ") &&
                         strstr(weft_error_text(), cases[i][1]);
        if (!explained)
            fprintf(stderr, "%s: %s\n", cases[i][0], weft_error_text());
        CHECK(explained);
        weft_policy_clear(&policy);
        free(text);
    }
}

static void a_lossy_transport_is_not_paired_with_none(void) {
    static const struct {
        const char *text;
        bool sound;
    } cases[] = {
        {"transport = udp; reliability = none", false},
        {"transport = udp when locality > host; reliability = none", false},
        {"transport = udp; reliability = none when phase == a", false},
        {"transport = udp when phase == a; reliability = none when transport == udp", false},
        {"transport = tcp when phase == a; transport = udp when phase == b and ranks > 2;"
         "reliability = retransmit when phase == a; reliability = none when phase == B",
         false},
        {"transport = tcp when locality <= host; transport = udp; reliability = none", false},
        {"transport = udp when phase == a; reliability = none when phase == b", true},
        {"transport = udp; reliability = none when transport != udp", true},
        {"transport = udp; reliability = none when locality == self", true},
        {"transport = tcp; transport = udp when phase == a; reliability = none", true},
        {"transport = udp when locality > host; reliability = retransmit when locality > host;"
         "reliability = none",
         true},
        {"transport = tcp when locality <= host; transport = udp;"
         "reliability = none when locality == host",
         true},
        {"transport = udp; reliability = default", true},
    };
    for (size_t i = 0; i < WEFT_COUNT(cases); i++) {
        WEFT_SCOPED_POLICY policy = {0};
        CHECK(!weft_policy_parse(&policy, cases[i].text, "change", WEFT_FROM_CHANGE));
        CHECK_EQ(weft_policy_check(&policy), cases[i].sound ? WEFT_OK : WEFT_ERR_INPUT);
    }
}

// A mistake in these would pass unseen, since a smaller build has to skip some of them.
static void built_in_rules_are_valid(void) {
    weft_policy policy = {0};
    CHECK(!weft_policy_parse(&policy, weft_default_policy, "default", WEFT_FROM_BUILD));
    CHECK_EQ(policy.skipped, 0);
    weft_policy_clear(&policy);
}

static void observations_ignore_noise_but_follow_change(void) {
    weft_observation seen = {.value = NAN};
    uint64_t seed = 1;
    CHECK(weft_observation_add(&seen, WEFT_FACT_PREPOSTED, 0.5));
    for (int i = 0; i < 1000; i++) {
        double noise = (double)random_below(&seed, 21) / 100 - 0.1;
        CHECK(!weft_observation_add(&seen, WEFT_FACT_PREPOSTED, i % 10 < 2 ? 1 : 0.5 + noise));
    }
    for (int i = 1; i <= 3; i++)
        CHECK_EQ(weft_observation_add(&seen, WEFT_FACT_PREPOSTED, 0.75), i == 3);
    CHECK(seen.value == 0.75f);
}

int main(void) {
    weft_modules_register();
    spelling_does_not_matter();
    wrong_rules_are_explained();
    a_lossy_transport_is_not_paired_with_none();
    built_in_rules_are_valid();
    observations_ignore_noise_but_follow_change();
    return 0;
}
