#include "runner/lookout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "device/cuda_driver.h"
#include "device/opencl_vendors.h"
#include "os/clock.h"
#include "runner/tree.h"

/* Programs mostly open their devices at the start, so looks begin often and become rare. */
#define FIRST_LOOK (20 * GT_MILLISECOND)
#define EAGER_PERIOD (2 * GT_SECOND)
#define LONGEST_PAUSE (30 * GT_SECOND)
#define PAUSE_PER_CPU_TIME 4000
/* Starting a driver can take seconds, and a loader does that before it loads layers. */
#define LOADER_PATIENCE (8 * GT_SECOND)

struct footprint {
    bool has_shim;
    bool has_loader;
    char evidence[sizeof((struct gt_sighting *)NULL)->evidence];
};

/* A driver is named by a link, and mapped under the name of the file: compare up to ".so". */
static bool is_driver(const struct gt_vendors *vendors, const char *name)
{
    for (size_t i = 0; i < vendors->count; i++) {
        const char *driver = gt_basename(vendors->libraries[i]);
        const char *suffix = strstr(driver, ".so");
        if (suffix && strncmp(name, driver, (size_t)(suffix - driver) + 3) == 0) {
            return true;
        }
    }
    return false;
}

static void read_maps(pid_t pid, const struct gt_vendors *vendors, struct footprint *footprint)
{
    char path[32];
    gt_format(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    char *line = NULL;
    size_t size = 0;
    while (maps && !footprint->has_shim && getline(&line, &size, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *name = gt_basename(line);
        footprint->has_shim =
            gt_starts_with(name, GT_OPENCL_SHIM) || gt_starts_with(name, GT_CUDA_SHIM);
        footprint->has_loader = footprint->has_loader || gt_starts_with(name, "libOpenCL.so");
        if (is_driver(vendors, name)) {
            gt_format(footprint->evidence, sizeof footprint->evidence, "has loaded %s", name);
        }
    }
    free(line);
    if (maps) {
        fclose(maps);
    }
}

static bool is_gpu_node(const char *path)
{
    static const char nvidia[] = "/dev/nvidia";
    return (gt_starts_with(path, nvidia) && isdigit((unsigned char)path[strlen(nvidia)])) ||
           strcmp(path, "/dev/kfd") == 0 || gt_starts_with(path, "/dev/dri/renderD");
}

static void read_descriptors(pid_t pid, struct footprint *footprint)
{
    char path[32];
    gt_format(path, sizeof path, "/proc/%d/fd", pid);
    GT_AUTO_DIR DIR *folder = opendir(path);
    for (const struct dirent *entry;
         folder && !*footprint->evidence && (entry = readdir(folder));) {
        char target[64] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            is_gpu_node(target)) {
            gt_format(footprint->evidence, sizeof footprint->evidence, "has opened %s", target);
        }
    }
}

static struct gt_sighting *find(struct gt_lookout *lookout, pid_t pid)
{
    for (size_t i = 0; i < lookout->count; i++) {
        if (lookout->sightings[i].process.pid == pid) {
            return &lookout->sightings[i];
        }
    }
    return NULL;
}

static void inspect(struct gt_lookout *lookout, const struct gt_process *process,
                    const struct gt_vendors *vendors, gt_nanos now)
{
    struct gt_sighting *sighting = find(lookout, process->pid);
    if (sighting ? sighting->suspicion != GT_SUSPECTED : lookout->count == GT_MOST_SIGHTINGS) {
        return;
    }
    struct footprint footprint = {0};
    read_maps(process->pid, vendors, &footprint);
    if (footprint.has_shim) {
        gt_lookout_acquit(lookout, process->pid);
        return;
    }
    read_descriptors(process->pid, &footprint);
    if (!*footprint.evidence) {
        return;
    }
    if (!sighting) {
        sighting = &lookout->sightings[lookout->count++];
        *sighting = (struct gt_sighting){.process = *process, .first_seen = now};
    }
    gt_copy(sighting->evidence, sizeof sighting->evidence, footprint.evidence);
    /* Seen twice, because the maps of a process that is changing them are not read at one instant.
     */
    const gt_nanos patience = footprint.has_loader ? LOADER_PATIENCE : 1;
    if (now - sighting->first_seen >= patience) {
        sighting->suspicion = GT_CONFIRMED;
    }
}

void gt_lookout_start(struct gt_lookout *lookout)
{
    lookout->began = gt_now();
    lookout->due = lookout->began + FIRST_LOOK;
    lookout->count = 0;
}

void gt_lookout_look(struct gt_lookout *lookout)
{
    const gt_nanos now = gt_now();
    const gt_nanos cpu_before = gt_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    struct gt_vendors vendors;
    gt_opencl_vendors(&vendors);
    gt_opencl_vendors_in(GT_OPENCL_VENDORS_FOLDER, &vendors);
    struct gt_process_list tree = gt_tree_glance();
    for (size_t i = 0; i < tree.count; i++) {
        inspect(lookout, &tree.items[i], &vendors, now);
    }
    gt_process_list_free(&tree);

    const gt_nanos age = now - lookout->began;
    const gt_nanos cost = gt_read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    const gt_nanos pause = age < EAGER_PERIOD
                               ? GT_MAX(age / 2, FIRST_LOOK)
                               : GT_MIN(age, GT_MAX(cost * PAUSE_PER_CPU_TIME, GT_SECOND));
    lookout->due = now + GT_MIN(pause, LONGEST_PAUSE);
}

void gt_lookout_acquit(struct gt_lookout *lookout, pid_t pid)
{
    for (size_t i = lookout->count; i-- > 0;) {
        struct gt_sighting *sighting = &lookout->sightings[i];
        if (sighting->suspicion == GT_SUSPECTED && (pid == 0 || sighting->process.pid == pid)) {
            *sighting = lookout->sightings[--lookout->count];
        }
    }
}

const struct gt_sighting *gt_lookout_next(struct gt_lookout *lookout, bool at_end)
{
    for (size_t i = 0; i < lookout->count; i++) {
        struct gt_sighting *sighting = &lookout->sightings[i];
        if (sighting->suspicion == GT_CONFIRMED ||
            (at_end && sighting->suspicion == GT_SUSPECTED)) {
            sighting->suspicion = GT_REPORTED;
            return sighting;
        }
    }
    return NULL;
}

bool gt_lookout_has_suspects(const struct gt_lookout *lookout)
{
    for (size_t i = 0; i < lookout->count; i++) {
        if (lookout->sightings[i].suspicion == GT_SUSPECTED) {
            return true;
        }
    }
    return false;
}
