/* The main function of each helper of helper.h. The build names its command in GT_COMMAND. */
#include <sys/prctl.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"

int main(int argc, char *argv[])
{
    if (argc < 2 || argv[1][0] == '-') {
        gt_warn("this program is a part of gputurn; see 'gputurn --help'");
        return GT_EXIT_USAGE;
    }
    prctl(PR_SET_NAME, "gputurn");
    return gt_finish_output(GT_COMMAND(argc - 1, argv + 1));
}
