#include "os/title.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/text.h"

static char *arguments;
static size_t room;

/* glibc hands constructors the arguments, which lie one after another. */
__attribute__((constructor)) static void find_arguments(int argc, char *argv[])
{
    if (argc > 0) {
        arguments = argv[0];
        room = (size_t)(strchr(argv[argc - 1], '\0') - argv[0]) + 1;
    }
}

void gt_set_title(const char *title)
{
    prctl(PR_SET_NAME, title);
    if (room > 0) {
        memset(arguments, 0, room);
        gt_copy(arguments, room, title);
    }
}
