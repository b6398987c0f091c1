#include "cli/helper.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "os/install.h"

int gt_command_in_helper(int argc, char *argv[])
{
    char name[64];
    struct gt_path self;
    struct gt_path path;
    struct gt_error error;
    gt_format(name, sizeof name, "gputurn-%s", argv[0]);
    if (gt_find_self(&self, &error) && gt_find_helper("cli", name, &path, &error)) {
        char **words = calloc((size_t)argc + 2, sizeof *words);
        if (words) {
            words[0] = self.text;
            memcpy(words + 1, argv, (size_t)argc * sizeof *words);
            execv(path.text, words);
        }
        gt_fail_errno(&error, "cannot run %s", path.text);
        free(words);
    }
    gt_warn("%s", error.text);
    return GT_EXIT_FAILURE;
}
