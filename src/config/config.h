/* gputurn.conf, read whole or not at all. docs/configuration.md describes it. */
#pragma once

#include "base/priority.h"
#include "base/units.h"

#define GT_CONFIG_NAME_SIZE 64
#define GT_CONFIG_LINE_SIZE 200
#define GT_CONFIG_MOST_MATCHES 16

/* Throughout, 0 means that a number was not given. */
struct gt_class_config {
    char name[GT_CONFIG_NAME_SIZE]; /* in lower case */
    char matches[GT_CONFIG_MOST_MATCHES][GT_CONFIG_LINE_SIZE];
    size_t match_count;
    unsigned max;
    bool has_priority;
    enum gt_priority priority;
    gt_bytes gpu_memory;
    unsigned cpus;
    gt_bytes ram;
};

struct gt_device_config {
    char pattern[GT_CONFIG_NAME_SIZE];
    gt_bytes memory;
    gt_bytes reserve;
    gt_nanos idle_grace;
};

struct gt_config {
    struct gt_class_config *classes;
    size_t class_count;
    struct gt_device_config *devices;
    size_t device_count;
    unsigned cpus;
    gt_bytes ram;
};

/* A missing file is an empty configuration. Errors name the file, the line and the fix. */
bool gt_config_read(const char *path, struct gt_config *config, struct gt_error *error);
void gt_config_free(struct gt_config *config);

/* NULL if there is none. */
const struct gt_class_config *gt_config_class_named(const struct gt_config *config,
                                                    const char *name);
const struct gt_class_config *gt_config_class_matching(const struct gt_config *config,
                                                       const char *command);

bool gt_config_device_matches(const struct gt_device_config *section, const char *id,
                              const char *pci);

/* What all sections that match the device say, the later ones winning. */
struct gt_device_config gt_config_device(const struct gt_config *config, const char *id,
                                         const char *pci);
