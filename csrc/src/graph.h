/* The links of a machine, and the order in which a sweep updates its units.
 *
 * The API numbers *units*; the kernels use the *sweep index*, a unit's position in the sweep.
 * Units are sorted by colour class (an independent set), so that consecutive updates rarely have
 * a data dependency, and within a class by degree, so that the neighbour loops' branches are
 * predictable. */
#ifndef BM_GRAPH_H
#define BM_GRAPH_H

#include "poll.h"
#include "platform.h"

#define BM_PANEL 64 /* consecutive sweep indices; their states in one chain fill a word */

#define BM_ROW_PADDING 4 /* zeros after the last row, which kernels may read */

struct bm_graph {
    size_t units, links, panels;
    size_t max_degree;
    int32_t *first, *second; /* the units of each link */
    int32_t *order;          /* sweep index -> unit */
    int32_t *sweep_index;    /* unit -> sweep index */

    int32_t *row_start;  /* CSR offsets by sweep index; each link appears in both rows */
    void *rows;          /* see bm_graph_prepare_rows */
    void *group_layouts; /* see group_layout.h */

    uint64_t *color_class_ends; /* bitset of the last sweep index of each colour class */
    size_t color_class_count;
    double same_color_fraction; /* fraction of all unit pairs within one colour class */
};

/* Builds the CSR adjacency on first use: for each sweep index, the sweep indices of its
 * neighbours and the indices of its links. It is most of a graph's memory, and many callers
 * never read it. Thread-safe. */
bm_status bm_graph_prepare_rows(const bm_graph *graph, bm_poll_state *poll_state);

static inline const int32_t *bm_get_row_neighbours(const bm_graph *graph) {
    return bm_atomic_load((void **)&graph->rows);
}

static inline const int32_t *bm_get_row_links(const bm_graph *graph) {
    return bm_get_row_neighbours(graph) + 2 * graph->links + BM_ROW_PADDING;
}

bool bm_graph_equal(const bm_graph *a, const bm_graph *b);

#endif
