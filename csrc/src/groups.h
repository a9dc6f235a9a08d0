/* One-hot groups: disjoint sets of units of which exactly one is on. A *site* is a group or a unit
 * outside the groups; one update changes one site. */
#ifndef BM_GROUPS_H
#define BM_GROUPS_H

#include "graph.h"

#define BM_UNGROUPED (-1)
/* See group_layout.h. */
#define BM_CHUNK_STATES 8
#define BM_TRIPLE 3

/* All units are sweep indices. */
typedef struct bm_groups {
    size_t count, max_size, chunk_count;
    int32_t *starts, *members; /* CSR form */
    int32_t *group_of;         /* for each sweep index, its group or BM_UNGROUPED */
    /* The ungrouped units, as ascending half-open ranges: two entries for each. */
    size_t range_count;
    int32_t *ranges;
} bm_groups;

typedef struct {
    const int32_t *members;
    size_t size;
} bm_group;

static inline bm_group bm_get_group(const bm_groups *groups, size_t index) {
    return (bm_group){groups->members + groups->starts[index],
                      (size_t)(groups->starts[index + 1] - groups->starts[index])};
}

/* `groups` may be NULL. */
static inline bool bm_is_grouped(const bm_groups *groups, size_t sweep_index) {
    return groups && groups->group_of[sweep_index] != BM_UNGROUPED;
}

/* The chains in which a unit of the group is unclamped. */
static inline uint64_t bm_get_group_free_mask(bm_group group, const uint64_t *free_masks) {
    uint64_t free_mask = 0;
    for (size_t k = 0; k < group.size; k++)
        free_mask |= free_masks[group.members[k]];
    return free_mask;
}

void bm_groups_destroy(bm_groups *groups);

/* Leaves exactly one unit on in each group of each chain, and changes no group that has. Where a
 * unit is clamped on, it clamps the others off. Elsewhere it draws uniformly among the unclamped
 * units, or, if `rows` is not NULL, among those with the largest entry in the chain's row. Returns
 * false if a clamp allows no valid state. */
bool bm_repair_groups(bm_chains *chains, const int8_t *rows, size_t stride);

#endif
