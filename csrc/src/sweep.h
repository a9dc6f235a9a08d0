/* One sweep of a batch of blocks: the step that schedules and parallel tempering repeat. */
#ifndef BM_SWEEP_H
#define BM_SWEEP_H

#include "kernel_selection.h"
#include "sliced/batch.h"

#include <math.h>

/* What the sweeps of one call share. The states of blocks that the bit-sliced kernel swept are in
 * `batch` until bm_batch_store or bm_batch_unload. */
typedef struct {
    bm_chains *chains;
    const bm_pair_proposals *proposals;
    bm_poll_state *poll_state;
    unsigned excluded_kernels; /* a bitset */
    bm_batch batch;
} bm_sweeper;

/* The settings and state of one block during a call. Arrays start at the block's first chain. */
typedef struct {
    size_t block;
    const double *temperatures; /* of the next sweep */
    size_t chain_stride;
    double *energies; /* running energies, or NULL */
    /* Set by the bit-sliced kernel, which does not update `energies`. Its models are exact, so they
     * can be recomputed when they are needed. */
    bool are_energies_stale;
    bool has_pair_flips;
    size_t first_summed, summed_count; /* see bm_sweep */
    double *log_weights, previous_temperature;
} bm_block_run;

/* One sweep, and then the pair flips, of up to `batch.max_block_count` blocks. */
bm_status bm_sweep_blocks(bm_sweeper *sweeper, bm_block_run *runs, size_t count);
/* As many scalar updates of random sites in each chain as it has free sites. */
bm_status bm_sweep_random_sites(bm_chains *chains, const bm_block_run *run,
                                bm_poll_state *poll_state);
/* One sweep at T = 0, in sweep order. */
bm_status bm_descend_block(bm_chains *chains, size_t block, bm_poll_state *poll_state,
                           bool *changed);
/* Recomputes the running energies in float64 if they are stale. */
void bm_refresh_energies(const bm_chains *chains, bm_block_run *run);
bool bm_are_proposals_valid(const bm_graph *graph, const bm_pair_proposals *proposals);

/* Whether AIS and parallel tempering can use 1 / `temperature`. */
static inline bool bm_is_invertible(double temperature) {
    return temperature > 0 && isfinite(1 / temperature);
}

/* At infinite temperature Metropolis flips almost every unit; Gibbs draws a uniform state. */
static inline bm_rule bm_select_rule(const bm_chains *chains, double temperature) {
    return isinf(temperature) ? BM_GIBBS : chains->rule;
}

#endif
