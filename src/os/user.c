#include "os/user.h"

#include <pwd.h>

#include "base/text.h"

struct gt_user_name gt_user_name(uid_t id)
{
    /* A long table has few users. */
    static struct {
        uid_t id;
        struct gt_user_name name;
    } known[64];
    const size_t slot = id % GT_COUNT(known);
    if (known[slot].id != id || !*known[slot].name.text) {
        const struct passwd *user = getpwuid(id);
        known[slot].id = id;
        if (!user || !gt_copy(known[slot].name.text, sizeof known[slot].name.text, user->pw_name)) {
            gt_format(known[slot].name.text, sizeof known[slot].name.text, "%u", id);
        }
    }
    return known[slot].name;
}
