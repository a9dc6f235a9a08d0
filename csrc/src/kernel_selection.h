/* Selects the kernel for each sweep from a cost model. */
#ifndef BM_KERNEL_SELECTION_H
#define BM_KERNEL_SELECTION_H

#include "chains.h"

typedef struct {
    bm_kernel kernel;
    double cycles; /* estimated cost of the sweep */
    /* Cycles per unit that a cached kernel would have saved since the cache was last
     * invalidated. The cache is filled once they reach the cost of filling it (the ski-rental
     * rule), which at worst doubles the cost. */
    double accumulated_savings;
    /* Predicted from the temperature alone. A block's `flip_rate_correction` is a moving average
     * of actual over predicted flips. */
    double predicted_flips;
    bool needs_float64_recheck;
} bm_kernel_choice;

/* Bitsets of kernels, for `allowed`. */
#define BM_ROW_KERNELS (1u << BM_LANES_INT16 | 1u << BM_LANES_INT32 | 1u << BM_LANES_FLOAT64)
#define BM_PANEL_KERNELS (1u << BM_CACHED_PANELS | 1u << BM_CACHED_INT16)
#define BM_SUMMING_KERNELS (BM_ROW_KERNELS | 1u << BM_TILES_INT16 | 1u << BM_TILES_INT32)

static inline unsigned bm_get_order_kernels(bm_order order) {
    const unsigned random_kernels = 1u << BM_RANDOM_ROWS | 1u << BM_RANDOM_PANELS;
    return order == BM_RANDOM_ORDER ? random_kernels : ~random_kernels;
}

/* With groups, a sweep in random order runs bm_sweep_random_sites instead of a kernel. */
static inline bool bm_has_random_sites(const bm_chains *chains) {
    return chains->groups && chains->order == BM_RANDOM_ORDER;
}

/* For one sweep of one chain. */
static inline double bm_estimate_random_site_cycles(const bm_graph *graph) {
    return 100.0 * (double)graph->units + 8.0 * (double)graph->links;
}

/* The choice depends only on the chains' settings, the block and its temperatures in this sweep,
 * so results are independent of the thread count, the backend and the division of a run into
 * calls. */
bm_kernel_choice bm_select_kernel(const bm_chains *chains, size_t block, unsigned allowed,
                                  double min_temperature, double max_temperature);
/* Whether the bit-sliced kernel is eligible at some temperature. */
bool bm_can_batch_blocks(const bm_chains *chains);
const char *bm_get_kernel_name(bm_kernel kernel);

#endif
