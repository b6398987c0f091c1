#include "metrics/metrics.h"

#include "base/text.h"

#define LONGEST_LABEL 256

json_t *gt_metric_family(json_t *families, const char *name, enum gt_metric_type type,
                         const char *help)
{
    static const char *const types[] = {
        [GT_METRIC_COUNTER] = "counter",
        [GT_METRIC_GAUGE] = "gauge",
        [GT_METRIC_HISTOGRAM] = "histogram",
    };
    json_t *family = json_pack("{ss+ ss ss s[]}", "name", "gputurn_", name, "type", types[type],
                               "help", help, "samples");
    return json_array_append_new(families, family) == 0 ? family : NULL;
}

void gt_metric_part(json_t *family, const char *suffix, json_t *labels, double value)
{
    json_array_append_new(json_object_get(family, "samples"),
                          json_pack("{ss+ so sf}", "name", gt_json_string(family, "name", ""),
                                    suffix, "labels", labels ? labels : json_object(), "value",
                                    value));
}

void gt_metric_sample(json_t *family, json_t *labels, double value)
{
    gt_metric_part(family, "", labels, value);
}

/* The format would let control characters through, and this text is often read in a terminal. */
static void print_label_value(const char *value, FILE *out)
{
    char escaped[GT_ESCAPED_SIZE(LONGEST_LABEL)];
    for (const char *at = gt_escape(escaped, sizeof escaped, value); *at; at++) {
        if (*at == '\\' || *at == '"') {
            fputc('\\', out);
        }
        fputc(*at, out);
    }
}

static void print_sample(const json_t *sample, FILE *out)
{
    json_t *labels = json_object_get(sample, "labels");
    const char *name = NULL;
    const json_t *value = NULL;
    char before = '{';
    fputs(gt_json_string(sample, "name", ""), out);
    json_object_foreach (labels, name, value) {
        fprintf(out, "%c%s=\"", before, name);
        print_label_value(json_is_string(value) ? json_string_value(value) : "", out);
        fputc('"', out);
        before = ',';
    }
    fprintf(out, "%s %.15g\n", before == ',' ? "}" : "",
            json_number_value(json_object_get(sample, "value")));
}

void gt_metrics_print(const json_t *families, FILE *out)
{
    for (size_t i = 0; i < json_array_size(families); i++) {
        const json_t *family = json_array_get(families, i);
        const json_t *samples = json_object_get(family, "samples");
        const char *name = gt_json_string(family, "name", "");
        fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, gt_json_string(family, "help", ""), name,
                gt_json_string(family, "type", ""));
        for (size_t j = 0; j < json_array_size(samples); j++) {
            print_sample(json_array_get(samples, j), out);
        }
    }
}
