/* Families of samples, as a JSON array, and Prometheus's text for them. */
#pragma once

#include <stdio.h>

#include "json/json.h"

#define GT_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum gt_metric_type {
    GT_METRIC_COUNTER,
    GT_METRIC_GAUGE,
    GT_METRIC_HISTOGRAM,
};

/* Adds the family gputurn_NAME, and lends it. */
json_t *gt_metric_family(json_t *families, const char *name, enum gt_metric_type type,
                         const char *help);

/* Both take over `labels`, an object of strings or NULL. The second is for a histogram's parts. */
void gt_metric_sample(json_t *family, json_t *labels, double value);
void gt_metric_part(json_t *family, const char *suffix, json_t *labels, double value);

void gt_metrics_print(const json_t *families, FILE *out);
