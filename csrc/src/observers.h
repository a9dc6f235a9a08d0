/* Records the observations that a bm_run requests. */
#ifndef BM_OBSERVERS_H
#define BM_OBSERVERS_H

#include "chains.h"
#include "group_observers.h"

/* Buffers observations and flushes them in batches, which amortizes the cost of counting. */
typedef struct {
    const bm_chains *chains;
    const bm_run *run;
    bm_poll_state *poll_state;
    uint64_t *snapshots; /* `depth` state words per unit, not yet added to run->counts */
    size_t depth, snapshot_count;
    uint8_t *byte_totals; /* BM_BLOCK counters per sweep index, not yet added to run->totals */
    int byte_total_count;
    bm_group_observer group_observer;
} bm_observer;

/* `observations` is the number expected, summed over all blocks. */
bm_status bm_observer_init(bm_observer *observer, const bm_chains *chains, const bm_run *run,
                           size_t observations, bm_poll_state *poll_state);
void bm_observe(bm_observer *observer, size_t block, size_t observation);
void bm_observer_flush_totals(bm_observer *observer, size_t block);
/* Flushes the snapshots and frees the buffers. Required even if bm_observer_init failed. */
void bm_observer_finish(bm_observer *observer);

#endif
