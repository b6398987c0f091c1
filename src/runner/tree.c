#include "runner/tree.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "control/launch.h"
#include "device/probe.h"

struct gt_process_list gt_tree_list(void)
{
    struct gt_process_list all;
    struct gt_process_list tree = {0};
    if (gt_process_list_all(&all)) {
        gt_process_descendants(&all, getpid(), &tree);
        gt_process_list_free(&all);
    }
    size_t kept = 0;
    for (size_t i = 0; i < tree.count; i++) {
        const char *name = tree.items[i].name;
        if (strcmp(name, GT_DAEMON_NAME) != 0 && strcmp(name, GT_PROBE_PROGRAM) != 0) {
            tree.items[kept++] = tree.items[i];
        }
    }
    tree.count = kept;
    return tree;
}

void gt_tree_signal(int signal_number)
{
    struct gt_process_list tree = gt_tree_list();
    /* Children first, so that the front of a job inside this one is the last of it to hear. */
    for (size_t i = tree.count; i-- > 0;) {
        gt_process_signal(&tree.items[i], signal_number);
        gt_process_signal(&tree.items[i], SIGCONT);
    }
    gt_process_list_free(&tree);
}
