/*
 * Slurm applies the submitter's soft limits after the last hook, so setrlimit would be undone. They
 * travel in variables, which can be changed. Until then this process has the node's own limits.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/text.h"
#include "slurm/plugin.h"

static const struct limit {
    const char *name;
    int resource;
    bool counts_bytes;
} limits[] = {
    {"MEMLOCK", RLIMIT_MEMLOCK, true}, {"NOFILE", RLIMIT_NOFILE, false},
    {"NPROC", RLIMIT_NPROC, false},    {"AS", RLIMIT_AS, true},
    {"DATA", RLIMIT_DATA, true},       {"STACK", RLIMIT_STACK, true},
    {"FSIZE", RLIMIT_FSIZE, true},     {"CPU", RLIMIT_CPU, false},
};

static struct gt_quantity describe(const struct limit *limit, rlim_t value)
{
    struct gt_quantity text = {"unlimited"};
    if (value != RLIM_INFINITY && limit->counts_bytes) {
        text = gt_size_text(value);
    } else if (value != RLIM_INFINITY) {
        gt_format(text.text, sizeof text.text, "%" PRIu64, (uint64_t)value);
    }
    return text;
}

static void repair(spank_t spank, const struct limit *limit, char *log, size_t size)
{
    char variable[32];
    gt_format(variable, sizeof variable, "SLURM_RLIMIT_%s", limit->name);
    const struct gt_spank_value sent = gt_spank_variable(spank, variable);
    struct rlimit here;
    char *end = NULL;
    const rlim_t propagated = strtoull(sent.text, &end, 10);
    /* One that the user asked for by name, with --propagate, has a U in front. */
    if (end == sent.text || getrlimit(limit->resource, &here) != 0) {
        return;
    }
    const rlim_t wanted = limit->resource == RLIMIT_MEMLOCK ? here.rlim_max : here.rlim_cur;
    char number[24];
    gt_format(number, sizeof number, "%" PRIu64, (uint64_t)wanted);
    if (propagated < wanted && spank_setenv(spank, variable, number, 1) == ESPANK_SUCCESS) {
        gt_append(log, size, "%sraised the soft RLIMIT_%s that Slurm propagated from %s to %s",
                  *log ? "; " : "", limit->name, describe(limit, propagated).text,
                  describe(limit, wanted).text);
    }
}

void gt_spank_repair_limits(spank_t spank, const char *names, char *log, size_t size)
{
    for (const char *name = names; *name; name += *name == ',') {
        const size_t length = strcspn(name, ",");
        const struct limit *found = NULL;
        for (size_t i = 0; i < GT_COUNT(limits); i++) {
            const bool same =
                strlen(limits[i].name) == length && strncasecmp(limits[i].name, name, length) == 0;
            found = same ? &limits[i] : found;
        }
        if (found) {
            repair(spank, found, log, size);
        } else if (gt_spank_is_spokesman(spank)) {
            slurm_spank_log(
                "gputurn: ignoring '%.*s' in plugstack.conf: repair takes off, or a list "
                "of MEMLOCK, NOFILE, NPROC, AS, DATA, STACK, FSIZE and CPU",
                (int)length, name);
        }
        name += length;
    }
}
