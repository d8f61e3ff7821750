/* Numbers the stacks of a page, as the nodes of a tree of names that is bounded in size. */
#pragma once

#include "cli/page/page.h"
#include "lib/events/model.h"

enum {
    NODE_NONE,  /* the root */
    NODE_OTHER, /* stands for the stacks that found no room */
    NODE_CUT,   /* a stack that should be there and is not */
};

/* Part of the room is kept for the stacks that explain a stall. */
typedef enum StackRank {
    RANK_ORDINARY,
    RANK_STALL,
} StackRank;

typedef struct StackTree StackTree;

StackTree *stack_tree_new(void);
void stack_tree_free(StackTree *tree);

/* Returns the node of the stack's leaf. NULL gives NODE_NONE. */
uint32_t stack_tree_add(StackTree *tree, const TraceStack *stack, StackRank rank);

/* The number of the name of its program_function(), or 0. */
uint32_t stack_tree_place(StackTree *tree, const TraceStack *stack);

/* A node that has only that function, under NODE_OTHER. */
uint32_t stack_tree_rough(StackTree *tree, const TraceStack *stack);

void stack_tree_put(const StackTree *tree, Page *page);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackTree, stack_tree_free)
