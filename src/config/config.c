#include "config/config.h"

#include <errno.h>
#include <fnmatch.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "config/lines.h"

#define MOST_CPUS 65536
#define MOST_JOBS 1000000

enum section {
    SECTION_CLASS,
    SECTION_DEVICE,
    SECTION_MACHINE,
    SECTION_NONE,
};

enum class_key {
    CLASS_MATCH,
    CLASS_MAX,
    CLASS_PRIORITY,
    CLASS_GPU_MEMORY,
    CLASS_CPUS,
    CLASS_RAM,
    MOST_KEYS,
};

enum device_key {
    DEVICE_MEMORY,
    DEVICE_RESERVE,
    DEVICE_IDLE_GRACE,
};

enum machine_key {
    MACHINE_CPUS,
    MACHINE_RAM,
};

static const char *const section_names[] = {"class", "device", "machine"};

static const struct {
    size_t count;
    const char *names[MOST_KEYS];
} keys[] = {
    [SECTION_CLASS] = {6, {"match", "max", "priority", "gpu-mem", "cpus", "ram"}},
    [SECTION_DEVICE] = {3, {"memory", "reserve", "idle-grace"}},
    [SECTION_MACHINE] = {2, {"cpus", "ram"}},
};

struct parser {
    struct gt_lines lines;
    struct gt_config *config;
    enum section section;
    unsigned line_of[MOST_KEYS]; /* where this section set each key */
    struct gt_error *error;
    bool failed;
};

static size_t index_of(const char *word, const char *const names[], size_t count)
{
    size_t i = 0;
    while (i < count && strcasecmp(word, names[i]) != 0) {
        i++;
    }
    return i;
}

static bool add_class(struct gt_config *config, const char *name, struct gt_error *error)
{
    if (gt_config_class_named(config, name)) {
        return gt_fail(error, "[class %s] is there twice; merge the two", name);
    }
    struct gt_class_config *classes =
        reallocarray(config->classes, config->class_count + 1, sizeof *classes);
    if (!classes) {
        return gt_fail_errno(error, "cannot add a class");
    }
    config->classes = classes;
    struct gt_class_config *added = &classes[config->class_count++];
    *added = (struct gt_class_config){0};
    gt_copy(added->name, sizeof added->name, name);
    gt_lower(added->name);
    return true;
}

static bool add_device(struct gt_config *config, const char *pattern, struct gt_error *error)
{
    if (pattern[strspn(pattern, "0123456789")] == '\0') {
        return gt_fail(error,
                       "[device %s] is ambiguous, as programs number devices differently; "
                       "use an id from 'gputurn devices', or * for all",
                       pattern);
    }
    struct gt_device_config *devices =
        reallocarray(config->devices, config->device_count + 1, sizeof *devices);
    if (!devices) {
        return gt_fail_errno(error, "cannot add a device");
    }
    config->devices = devices;
    struct gt_device_config *added = &devices[config->device_count++];
    *added = (struct gt_device_config){0};
    gt_copy(added->pattern, sizeof added->pattern, pattern);
    return true;
}

/* inih reports a section only along with a key, so an empty or misspelt one would go unseen. */
static bool open_section(struct parser *parser, char *header)
{
    struct gt_error *error = parser->error;
    if (!gt_ends_with(header, "]")) {
        return gt_fail(error, "'%s' must end with ]", header);
    }
    header[strlen(header) - 1] = '\0';
    char *kind = gt_lines_trim(header + 1);
    char *name = kind + strcspn(kind, " \t");
    if (*name) {
        *name = '\0';
        name = gt_lines_unquote(gt_lines_trim(name + 1));
    }
    parser->section = (enum section)index_of(kind, section_names, GT_COUNT(section_names));
    memset(parser->line_of, 0, sizeof parser->line_of);
    if (parser->section == SECTION_NONE) {
        return gt_fail(error, "unknown section '%s'; did you mean '%s'?", kind,
                       gt_nearest(kind, section_names, GT_COUNT(section_names)));
    }
    if (parser->section == SECTION_MACHINE) {
        return !*name || gt_fail(error, "write just [machine], with no name");
    }
    if (!*name || strlen(name) >= GT_CONFIG_NAME_SIZE) {
        return gt_fail(error, "[%s NAME] needs a name of 1 to %d bytes", kind,
                       GT_CONFIG_NAME_SIZE - 1);
    }
    return parser->section == SECTION_CLASS ? add_class(parser->config, name, error)
                                            : add_device(parser->config, name, error);
}

static bool parse_positive(const char *text, uint64_t most, unsigned *number,
                           struct gt_error *error)
{
    uint64_t value = 0;
    if (!gt_parse_count(text, most, &value, error)) {
        return false;
    }
    *number = (unsigned)value;
    return value > 0 || gt_fail(error, "0 is ambiguous (none, or no limit?); leave the line out");
}

static bool set_in_class(struct gt_class_config *class_, enum class_key key, const char *value,
                         struct gt_error *error)
{
    switch (key) {
    case CLASS_MATCH:
        if (class_->match_count == GT_CONFIG_MOST_MATCHES) {
            return gt_fail(error, "a class can have at most %d", GT_CONFIG_MOST_MATCHES);
        }
        return gt_copy(class_->matches[class_->match_count++], sizeof class_->matches[0], value);
    case CLASS_MAX:
        return parse_positive(value, MOST_JOBS, &class_->max, error);
    case CLASS_PRIORITY:
        class_->has_priority = true;
        return gt_parse_priority(value, &class_->priority, error);
    case CLASS_GPU_MEMORY:
        return gt_parse_size(value, &class_->gpu_memory, error);
    case CLASS_CPUS: {
        uint64_t cpus = 0;
        const bool ok = gt_parse_count(value, MOST_CPUS, &cpus, error);
        class_->cpus = (unsigned)cpus;
        return ok;
    }
    default:
        return gt_parse_size(value, &class_->ram, error);
    }
}

static bool set_in_device(struct gt_device_config *device, enum device_key key, const char *value,
                          struct gt_error *error)
{
    if (key == DEVICE_IDLE_GRACE) {
        const bool ok = gt_parse_duration(value, &device->idle_grace, error);
        device->idle_grace = GT_MAX(device->idle_grace, GT_MILLISECOND);
        return ok;
    }
    return gt_parse_size(value, key == DEVICE_MEMORY ? &device->memory : &device->reserve, error);
}

static bool set_value(struct parser *parser, size_t key, const char *value)
{
    struct gt_config *config = parser->config;
    struct gt_error *error = parser->error;
    if (!*value) {
        return gt_fail(error, "it has no value; give it one, or leave the line out");
    }
    if (parser->section == SECTION_CLASS) {
        return set_in_class(&config->classes[config->class_count - 1], key, value, error);
    }
    if (parser->section == SECTION_DEVICE) {
        return set_in_device(&config->devices[config->device_count - 1], key, value, error);
    }
    return key == MACHINE_CPUS ? parse_positive(value, MOST_CPUS, &config->cpus, error)
                               : gt_parse_size(value, &config->ram, error);
}

static bool set_key(struct parser *parser, const char *name, const char *raw_value)
{
    struct gt_error *error = parser->error;
    if (parser->section == SECTION_NONE) {
        return gt_fail(error, "'%s' is in no section; put [class NAME] or [device ID] above it",
                       name);
    }
    const char *const *names = keys[parser->section].names;
    const size_t count = keys[parser->section].count;
    const size_t key = index_of(name, names, count);
    if (key == count) {
        return gt_fail(error, "unknown key '%s' in a [%s] section; did you mean '%s'?", name,
                       section_names[parser->section], gt_nearest(name, names, count));
    }
    const bool may_repeat = parser->section == SECTION_CLASS && key == CLASS_MATCH;
    if (parser->line_of[key] > 0 && !may_repeat) {
        return gt_fail(error, "'%s' is also set on line %u; keep one", names[key],
                       parser->line_of[key]);
    }
    parser->line_of[key] = parser->lines.number;
    char value[GT_CONFIG_LINE_SIZE];
    gt_copy(value, sizeof value, raw_value);
    return set_value(parser, key, gt_lines_unquote(value)) ||
           gt_fail_within(error, "%s", names[key]);
}

static int on_key(void *context, const char *section GT_UNUSED, const char *name, const char *value)
{
    struct parser *parser = context;
    parser->failed = !set_key(parser, name, value);
    return !parser->failed;
}

static char *next_line(char *line, int size, void *context)
{
    struct parser *parser = context;
    if (parser->failed) {
        return NULL;
    }
    const enum gt_line_result result = gt_lines_next(
        &parser->lines, line, GT_MIN((size_t)size, GT_CONFIG_LINE_SIZE), parser->error);
    parser->failed = result == GT_LINE_WRONG;
    if (result == GT_LINE_READ && *line == '[') {
        parser->failed = !open_section(parser, line);
        *line = '\0';
    } else if (result == GT_LINE_READ && *line && !strpbrk(line, "=:")) {
        parser->failed =
            !gt_fail(parser->error, "'%s' is neither [a section] nor key = value", line);
    }
    return result == GT_LINE_READ && !parser->failed ? line : NULL;
}

bool gt_config_read(const char *path, struct gt_config *config, struct gt_error *error)
{
    *config = (struct gt_config){0};
    struct parser parser = {
        .lines.file = fopen(path, "re"), .config = config, .section = SECTION_NONE, .error = error};
    if (!parser.lines.file) {
        return errno == ENOENT || gt_fail_errno(error, "cannot read %s", path);
    }
    const int bad_line = ini_parse_stream(next_line, &parser, on_key, &parser);
    fclose(parser.lines.file);
    if (bad_line == 0 && !parser.failed) {
        return true;
    }
    gt_config_free(config);
    if (!parser.failed) {
        return gt_fail(error, "%s line %d: this is not key = value", path, bad_line);
    }
    return gt_fail_within(error, "%s line %u", path, parser.lines.number);
}

void gt_config_free(struct gt_config *config)
{
    free(config->classes);
    free(config->devices);
    *config = (struct gt_config){0};
}

const struct gt_class_config *gt_config_class_named(const struct gt_config *config,
                                                    const char *name)
{
    for (size_t i = 0; i < config->class_count; i++) {
        if (strcasecmp(config->classes[i].name, name) == 0) {
            return &config->classes[i];
        }
    }
    return NULL;
}

const struct gt_class_config *gt_config_class_matching(const struct gt_config *config,
                                                       const char *command)
{
    for (size_t i = 0; i < config->class_count; i++) {
        for (size_t j = 0; j < config->classes[i].match_count; j++) {
            if (fnmatch(config->classes[i].matches[j], command, FNM_CASEFOLD) == 0) {
                return &config->classes[i];
            }
        }
    }
    return NULL;
}

bool gt_config_device_matches(const struct gt_device_config *section, const char *id,
                              const char *pci)
{
    return fnmatch(section->pattern, id, FNM_CASEFOLD) == 0 ||
           strcasecmp(section->pattern, pci) == 0;
}

struct gt_device_config gt_config_device(const struct gt_config *config, const char *id,
                                         const char *pci)
{
    struct gt_device_config merged = {0};
    for (size_t i = 0; i < config->device_count; i++) {
        const struct gt_device_config *section = &config->devices[i];
        if (gt_config_device_matches(section, id, pci)) {
            merged.memory = section->memory ? section->memory : merged.memory;
            merged.reserve = section->reserve ? section->reserve : merged.reserve;
            merged.idle_grace = section->idle_grace ? section->idle_grace : merged.idle_grace;
        }
    }
    return merged;
}
