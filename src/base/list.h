/* A circular, intrusive, doubly linked list. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct gt_list {
    struct gt_list *prev;
    struct gt_list *next;
};

static inline void gt_list_init(struct gt_list *list)
{
    list->prev = list;
    list->next = list;
}

static inline bool gt_list_empty(const struct gt_list *list)
{
    return list->next == list;
}

static inline void gt_list_append(struct gt_list *list, struct gt_list *node)
{
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

/* Leaves the node an empty list of its own, so removing twice is harmless. */
static inline void gt_list_remove(struct gt_list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    gt_list_init(node);
}

/* Declares `item` and walks the list with it. The body may remove `item`, and no other node. */
/* NOLINTBEGIN(bugprone-macro-parentheses): types and declared names take no parentheses */
#define GT_LIST_EACH(type, item, list, member)                                                  \
    for (type *item = gt_list_item((list), (list)->next, offsetof(type, member)),               \
              *item##_next = NULL;                                                              \
         item &&                                                                                \
         (item##_next = gt_list_item((list), item->member.next, offsetof(type, member)), true); \
         item = item##_next)

#define GT_LIST_FIRST(type, list, member) \
    ((type *)gt_list_item((list), (list)->next, offsetof(type, member)))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *gt_list_item(const struct gt_list *list, struct gt_list *node, size_t offset)
{
    return node == list ? NULL : (char *)node - offset;
}
