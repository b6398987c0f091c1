/* Rank numbers for people: "ranks 0-2, 5 and 97 more". */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Start it as all zeros. */
struct gt_rank_list {
    struct {
        uint64_t first;
        uint64_t last;
    } runs[5];
    size_t run_count;
    size_t count;
    size_t unlisted;
};

/* In rising order. */
void gt_rank_list_add(struct gt_rank_list *list, uint64_t rank);

struct gt_rank_text {
    char text[256];
};

/* `noun` is "rank" or "Rank", and gets an "s" where it needs one. */
struct gt_rank_text gt_rank_list_text(const struct gt_rank_list *list, const char *noun);
