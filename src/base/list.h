// A circular doubly linked list, threaded through its members. The head is a node like any other.
#pragma once

#include "base/base.h"

typedef struct weft_list {
    struct weft_list *next, *previous;
} weft_list;

#define WEFT_LIST_EMPTY(head)                                                                      \
    { &(head), &(head) }

// Visits each node; the body may remove the one it is visiting.
#define weft_list_each(node, head)                                                                 \
    for (weft_list *node = (head)->next, *node##_after = node->next; node != (head);               \
         node = node##_after, node##_after = node->next)

// The same for the structs of `type` whose `member` the nodes are.
#define weft_list_each_of(type, item, head, member)                                                \
    for (type * item, *item##_after = weft_list_owner((head)->next, head, offsetof(type, member)); \
         (item = item##_after) &&                                                                  \
         (item##_after = weft_list_owner(item->member.next, head, offsetof(type, member)), true);)

static inline void *weft_list_owner(weft_list *node, const weft_list *head, size_t offset) {
    return node == head ? NULL : (char *)node - offset;
}

static inline void weft_list_init(weft_list *head) {
    head->next = head->previous = head;
}

static inline bool weft_list_empty(const weft_list *head) {
    return head->next == head;
}

static inline void weft_list_append(weft_list *head, weft_list *node) {
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

static inline void weft_list_remove(weft_list *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
}

// For nodes that are a list by themselves while in no other, so that weft_list_empty tells which.
// Moves one to the end of a list; or with NULL, out of any.
static inline void weft_list_move(weft_list *node, weft_list *head) {
    weft_list_remove(node);
    weft_list_init(node);
    if (head)
        weft_list_append(head, node);
}
