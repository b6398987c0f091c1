#include "os/rank_list.h"

#include <inttypes.h>

#include "base/text.h"

void gt_rank_list_add(struct gt_rank_list *list, uint64_t rank)
{
    list->count++;
    if (list->run_count > 0 && list->runs[list->run_count - 1].last + 1 == rank) {
        list->runs[list->run_count - 1].last = rank;
    } else if (list->run_count < GT_COUNT(list->runs)) {
        list->runs[list->run_count].first = rank;
        list->runs[list->run_count++].last = rank;
    } else {
        list->unlisted++;
    }
}

struct gt_rank_text gt_rank_list_text(const struct gt_rank_list *list, const char *noun)
{
    struct gt_rank_text out;
    gt_format(out.text, sizeof out.text, "%s%s", noun, list->count == 1 ? "" : "s");
    for (size_t i = 0; i < list->run_count; i++) {
        gt_append(out.text, sizeof out.text, "%s%" PRIu64, i ? "," : " ", list->runs[i].first);
        if (list->runs[i].last > list->runs[i].first) {
            gt_append(out.text, sizeof out.text, "-%" PRIu64, list->runs[i].last);
        }
    }
    if (list->unlisted > 0) {
        gt_append(out.text, sizeof out.text, " and %zu more", list->unlisted);
    }
    return out;
}
