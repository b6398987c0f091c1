#include "os/install.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

bool gt_find_self(struct gt_path *path, struct gt_error *error)
{
    static const char replaced[] = " (deleted)";
    const ssize_t length = readlink("/proc/self/exe", path->text, sizeof path->text - 1);
    if (length <= 0) {
        return gt_fail_errno(error, "cannot read /proc/self/exe (is /proc mounted?)");
    }
    path->text[length] = '\0';
    if (gt_ends_with(path->text, replaced)) {
        path->text[(size_t)length - strlen(replaced)] = '\0';
    }
    return true;
}

bool gt_find_helper(const char *source_folder, const char *name, struct gt_path *path,
                    struct gt_error *error)
{
    struct gt_path self;
    if (!gt_find_self(&self, error)) {
        return false;
    }
    const int folder_length = (int)(gt_basename(self.text) - self.text);
    struct gt_path installed;
    struct gt_path beside; /* for one installed helper that looks for another */
    struct gt_path built;
    gt_format(installed.text, sizeof installed.text, "%.*s%s/%s", folder_length, self.text,
              GT_HELPERS_FROM_BINDIR, name);
    gt_format(beside.text, sizeof beside.text, "%.*s%s", folder_length, self.text, name);
    gt_format(built.text, sizeof built.text, "%.*s../%s/%s", folder_length, self.text,
              source_folder, name);
    return realpath(installed.text, path->text) || realpath(beside.text, path->text) ||
           realpath(built.text, path->text) ||
           gt_fail(error, "%s is missing; reinstall gputurn",
                   gt_starts_with(gt_basename(self.text), "gputurn-") ? beside.text
                                                                      : installed.text);
}
