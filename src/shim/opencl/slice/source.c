#include "shim/opencl/slice/source.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/util.h"
#include "shim/opencl/slice/reach.h"

static void note_options(struct gt_cl_source *source, const char *text, bool of_unit)
{
    struct gt_cl_options options = gt_cl_options_parse(text);
    source->print = gt_hash_text(source->print, text);
    source->foreign |= options.foreign;
    source->inexact |= options.inexact;
    source->is_newer |= options.is_newer;
    source->unoptimized |= options.unoptimized;
    source->allows_partial_groups &= options.allows_partial_groups || !of_unit;
    gt_cl_options_free(&options);
}

static bool driver_adds_options(void)
{
    static const char *const variables[] = {"POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS",
                                            "AMD_OCL_BUILD_OPTIONS_APPEND"};
    bool found = false;
    for (size_t i = 0; i < GT_COUNT(variables); i++) {
        found = found || getenv(variables[i]);
    }
    return found;
}

struct gt_cl_source *gt_cl_source_new(const struct gt_cl_unit *units, size_t count,
                                      const char *link_options)
{
    struct gt_cl_source *source = calloc(1, sizeof *source + count * sizeof *units);
    if (!source) {
        return NULL;
    }
    source->references = 1;
    source->unit_count = count;
    source->foreign = driver_adds_options();
    source->allows_partial_groups = true;
    bool complete = true;
    for (size_t i = 0; i < count; i++) {
        source->units[i] = (struct gt_cl_unit){strdup(units[i].text), strdup(units[i].options)};
        complete = complete && source->units[i].text && source->units[i].options;
        source->print = gt_hash_text(source->print, units[i].text);
        note_options(source, units[i].options, true);
    }
    if (link_options) {
        source->link_options = strdup(link_options);
        complete = complete && source->link_options;
        note_options(source, link_options, false);
    }
    if (!complete) {
        gt_cl_source_put(source);
        return NULL;
    }
    return source;
}

struct gt_cl_source *gt_cl_source_read(const char *text, const char *options,
                                       const struct gt_cl_header *headers, size_t header_count)
{
    struct gt_cl_options parsed = gt_cl_options_parse(options);
    const struct gt_cl_search search = {parsed.folders.bytes, headers, header_count};
    const struct gt_cl_unit unit = {gt_cl_write_out_includes(text, &search),
                                    strdup(options ? options : "")};
    struct gt_cl_source *source =
        unit.text && unit.options ? gt_cl_source_new(&unit, 1, NULL) : NULL;
    free(unit.text);
    free(unit.options);
    gt_cl_options_free(&parsed);
    return source;
}

struct gt_cl_source *gt_cl_source_hold(struct gt_cl_source *source)
{
    if (source) {
        atomic_fetch_add(&source->references, 1);
    }
    return source;
}

void gt_cl_source_put(struct gt_cl_source *source)
{
    if (!source || atomic_fetch_sub(&source->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < source->twin_count; i++) {
        cl_program program = source->twins[i]->program;
        if (program) {
            gt_cl_driver(program)->clReleaseProgram(program);
        }
        free(source->twins[i]);
    }
    for (size_t i = 0; i < source->unit_count; i++) {
        free(source->units[i].text);
        free(source->units[i].options);
    }
    gt_cl_outline_free(source->outline);
    free(source->link_options);
    free(source);
}

static struct gt_cl_outline *outline_all(const struct gt_cl_source *source)
{
    struct gt_cl_text all = {0};
    for (size_t i = 0; i < source->unit_count; i++) {
        struct gt_cl_options options = gt_cl_options_parse(source->units[i].options);
        gt_cl_text_put(&all, options.macros.bytes ? options.macros.bytes : "");
        gt_cl_text_put(&all, source->units[i].text);
        gt_cl_text_put(&all, "\n");
        all.failed |= options.foreign;
        gt_cl_options_free(&options);
    }
    if (all.failed || !all.bytes) {
        free(all.bytes);
        return NULL;
    }
    return gt_cl_outline_new(all.bytes);
}

gt_cl_traits gt_cl_source_traits(struct gt_cl_source *source, const char *kernel)
{
    struct gt_cl_outline *outline = atomic_load(&source->outline);
    if (!outline && !source->foreign) {
        struct gt_cl_outline *own = outline_all(source);
        if (atomic_compare_exchange_strong(&source->outline, &outline, own)) {
            outline = own;
        } else {
            gt_cl_outline_free(own);
        }
    }
    return outline ? gt_cl_kernel_traits(outline, kernel) : GT_CL_UNREADABLE;
}
