#include "cli/usage.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

static void explain_unknown(const char *command, const char *given, const struct option options[])
{
    const char *names[64];
    size_t count = 0;
    for (; options[count].name && count < GT_COUNT(names); count++) {
        names[count] = options[count].name;
    }
    char word[64];
    gt_copy(word, sizeof word, given + strspn(given, "-"));
    word[strcspn(word, "=")] = '\0';
    gt_warn("unknown option '%s'; did you mean --%s? See 'gputurn %s --help'.", given,
            gt_nearest(word, names, count), command);
}

int gt_next_option(int argc, char *argv[], const struct option options[], enum gt_operands operands)
{
    const char *letters = operands == GT_OPERANDS_END_OPTIONS ? "+:h" : ":h";
    const int result = getopt_long(argc, argv, letters, options, NULL);
    if (result == ':') {
        gt_warn("%s needs a value. See 'gputurn %s --help'.", argv[optind - 1], argv[0]);
        return GT_OPTION_WRONG;
    }
    if (result == '?' && optopt >= GT_FIRST_LONG_OPTION) {
        gt_warn("'%s': this option takes no value. See 'gputurn %s --help'.", argv[optind - 1],
                argv[0]);
    } else if (result == '?' && optopt != 0) {
        gt_warn("unknown option '-%c'; options are long, and start with two dashes. "
                "See 'gputurn %s --help'.",
                optopt, argv[0]);
    } else if (result == '?') {
        explain_unknown(argv[0], argv[optind - 1], options);
    }
    return result;
}

bool gt_no_more_operands(int argc, char *argv[])
{
    if (optind < argc) {
        gt_warn("unexpected '%s'. See 'gputurn %s --help'.", argv[optind], argv[0]);
    }
    return optind == argc;
}
