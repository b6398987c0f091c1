#include "os/slurm_instance.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

static bool daemon_runs_in(const struct gt_path *folder)
{
    struct gt_path path;
    gt_format(path.text, sizeof path.text, "%s/daemon.lock", folder->text);
    GT_AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    struct flock whole = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

bool gt_slurm_folder(struct gt_path *folder)
{
    const char *node = getenv("SLURMD_NODENAME");
    if (!node || !getenv("SLURM_JOB_ID") || daemon_runs_in(folder)) {
        return false;
    }
    const char *gpus = getenv("SLURM_STEP_GPUS");
    gpus = gpus ? gpus : getenv("SLURM_JOB_GPUS");
    char name[200];
    gt_format(name, sizeof name, "slurm-%s%s%s", node, gpus ? "-gpus-" : "", gpus ? gpus : "");
    for (char *slash = name; (slash = strchr(slash, '/'));) {
        *slash = '_';
    }
    gt_append(folder->text, sizeof folder->text, "/%s", name);
    return true;
}
