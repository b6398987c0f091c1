#include <string.h>

#include "base/text.h"
#include "slurm/plugin.h"
#include "wire/slurm_task.h"

#define USUAL_PATIENCE (10 * GT_SECOND)

enum option {
    OPTION_MANAGE,
    OPTION_PRIORITY,
    OPTION_MEMORY,
    OPTION_CLASS,
    OPTION_SPREAD,
    OPTION_PRIVATE_TMP,
    OPTION_NO_REPAIR,
    OPTION_COUNT,
};

static int on_option(int which, const char *text, int remote);

static struct spank_option options[OPTION_COUNT] = {
    {"gputurn", "on|off", "whether gputurn manages the tasks", 1, OPTION_MANAGE, on_option},
    {"gputurn-priority", "P", "low, normal, high or urgent, for turns on a shared GPU", 1,
     OPTION_PRIORITY, on_option},
    {"gputurn-mem", "SIZE", "GPU memory to reserve for each task, which may use no more", 1,
     OPTION_MEMORY, on_option},
    {"gputurn-class", "CLASS", "a class of gputurn.conf", 1, OPTION_CLASS, on_option},
    {"gputurn-spread", "on|off", "whether each task sees only its share of the step's GPUs", 1,
     OPTION_SPREAD, on_option},
    {"gputurn-private-tmp", NULL, "give each task a TMPDIR that is removed afterwards", 0,
     OPTION_PRIVATE_TMP, on_option},
    {"gputurn-no-repair", NULL, "leave the limits that Slurm propagates as they are", 0,
     OPTION_NO_REPAIR, on_option},
};

static struct {
    bool given;
    char text[64];
} chosen[OPTION_COUNT];

static bool parse_switch(const char *text, bool *on, struct gt_error *error)
{
    if (strcasecmp(text, "on") != 0 && strcasecmp(text, "off") != 0) {
        return gt_fail(error, "'%s' is not on or off", text);
    }
    *on = strcasecmp(text, "on") == 0;
    return true;
}

static bool apply_option(enum option which, const char *text, struct gt_spank_settings *settings,
                         struct gt_error *error)
{
    gt_bytes size = 0;
    if (options[which].has_arg && (!*text || strlen(text) >= sizeof chosen->text)) {
        return gt_fail(error, "it must have 1 to %zu bytes", sizeof chosen->text - 1);
    }
    switch (which) {
    case OPTION_MANAGE:
        return parse_switch(text, &settings->manage, error);
    case OPTION_PRIORITY:
        settings->has_priority = true;
        return gt_parse_priority(text, &settings->priority, error);
    case OPTION_MEMORY:
        return gt_parse_size(text, &size, error) &&
               (gt_copy(settings->memory, sizeof settings->memory, text) ||
                gt_fail(error, "'%s' is too long", text));
    case OPTION_CLASS:
        return gt_copy(settings->class_name, sizeof settings->class_name, text);
    case OPTION_SPREAD:
        return parse_switch(text, &settings->spread, error);
    case OPTION_PRIVATE_TMP:
        settings->private_tmp = true;
        break;
    case OPTION_NO_REPAIR:
        settings->repair[0] = '\0';
        break;
    case OPTION_COUNT:
        break;
    }
    return true;
}

/* A mistyped value is refused where it was typed, and never on a node. */
static int on_option(int which, const char *text, int remote)
{
    struct gt_spank_settings trial = {0};
    struct gt_error error;
    text = text ? text : "";
    chosen[which].given = apply_option((enum option)which, text, &trial, &error);
    gt_copy(chosen[which].text, sizeof chosen[which].text, text);
    if (!chosen[which].given) {
        slurm_error("--%s: %s", options[which].name, error.text);
    }
    return chosen[which].given || remote ? ESPANK_SUCCESS : -1;
}

void gt_spank_register_options(spank_t spank)
{
    for (size_t i = 0; i < GT_COUNT(options); i++) {
        spank_option_register(spank, &options[i]);
    }
}

/* Of the mappings that match, a QOS beats a partition, and either beats the default. */
enum mapping {
    MAPPING_NONE,
    MAPPING_DEFAULT,
    MAPPING_PARTITION,
    MAPPING_QOS,
};

struct site {
    struct gt_spank_settings settings;
    enum mapping mapping;
    struct gt_spank_value qos;
    struct gt_spank_value partition;
};

static bool map(struct site *site, enum mapping mapping, bool matches, const char *text,
                struct gt_error *error)
{
    enum gt_priority priority = GT_PRIORITY_NORMAL;
    if (!gt_parse_priority(text, &priority, error)) {
        return false;
    }
    if (matches && mapping > site->mapping) {
        site->mapping = mapping;
        site->settings.has_priority = true;
        site->settings.priority = priority;
    }
    return true;
}

static bool apply_argument(const char *argument, struct site *site, struct gt_error *error)
{
    struct gt_spank_settings *settings = &site->settings;
    const char *equals = strchr(argument, '=');
    const char *value = equals ? equals + 1 : "";
    char key[160];
    gt_format(key, sizeof key, "%.*s", (int)strcspn(argument, "="), argument);
    const char *name = key + strcspn(key, ".") + (strchr(key, '.') != NULL);
    if (gt_starts_with(key, "qos.")) {
        return map(site, MAPPING_QOS, strcasecmp(name, site->qos.text) == 0, value, error);
    }
    if (gt_starts_with(key, "partition.")) {
        return map(site, MAPPING_PARTITION, strcmp(name, site->partition.text) == 0, value, error);
    }
    if (strcmp(key, "priority") == 0) {
        return map(site, MAPPING_DEFAULT, true, value, error);
    }
    if (strcmp(key, "repair") == 0) {
        gt_copy(settings->repair, sizeof settings->repair, strcasecmp(value, "off") ? value : "");
        return true;
    }
    if (strcmp(key, "program") == 0) {
        settings->program = value;
        return true;
    }
    if (strcmp(key, "timeout") == 0) {
        gt_nanos patience = 0;
        const bool ok = gt_parse_duration(value, &patience, error);
        settings->patience = ok ? GT_MAX(patience, GT_SECOND) : settings->patience;
        return ok;
    }
    bool *flag = strcmp(key, "manage") == 0        ? &settings->manage
                 : strcmp(key, "spread") == 0      ? &settings->spread
                 : strcmp(key, "private-tmp") == 0 ? &settings->private_tmp
                                                   : NULL;
    return flag ? parse_switch(value, flag, error)
                : gt_fail(error, "it is not one of manage, priority, qos.NAME, partition.NAME, "
                                 "repair, spread, private-tmp, program and timeout");
}

struct gt_spank_settings gt_spank_read_settings(spank_t spank, int count, char *const arguments[])
{
    struct site site = {
        .settings = {.manage = true, .repair = "MEMLOCK", .patience = USUAL_PATIENCE},
        .qos = gt_spank_variable(spank, "SLURM_JOB_QOS"),
        .partition = gt_spank_variable(spank, "SLURM_JOB_PARTITION"),
    };
    struct gt_error error;
    for (int i = 0; i < count; i++) {
        if (!apply_argument(arguments[i], &site, &error) && gt_spank_is_spokesman(spank)) {
            slurm_spank_log("gputurn: ignoring '%s' in plugstack.conf: %s", arguments[i],
                            error.text);
        }
    }
    struct gt_spank_settings settings = site.settings;
    settings.spread = settings.spread || chosen[OPTION_MEMORY].given;
    for (enum option which = 0; which < OPTION_COUNT; which++) {
        if (chosen[which].given) {
            apply_option(which, chosen[which].text, &settings, &error);
        }
    }
    if (site.mapping != MAPPING_NONE && settings.priority > site.settings.priority) {
        settings.priority = site.settings.priority;
        if (gt_spank_is_spokesman(spank)) {
            slurm_spank_log("gputurn: this job's priority is %s, the highest that plugstack.conf "
                            "allows it",
                            gt_priority_name(settings.priority));
        }
    }
    settings.manage &= strcmp(gt_spank_variable(spank, GT_ENV_SLURM).text, "off") != 0;
    return settings;
}
