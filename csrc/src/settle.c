/* Greedy descent to a local minimum.
 *
 * Sweeps at T = 0 usually converge within dozens of passes. But a domain wall moves only a few
 * units per sweep, so on a chain of monotonic couplings they take quadratic time. A depth-first
 * worklist then follows each wall to its end. */
#include "sweep.h"

/* Starting the worklists of 64 chains costs about as much as this many bit-sliced sweeps. */
#define SWEEPS_PER_ROUND 128

typedef struct {
    double *activations; /* by sweep index, updated incrementally */
    int32_t *stack;
    bool *is_stacked;
    size_t size;
    /* The current chain. */
    const bm_model *model;
    uint64_t *words;
    const uint64_t *free_masks;
    const bm_groups *groups; /* only the sweeps move them */
    int chain;
} worklist;

static bool is_downhill(const worklist *work, size_t sweep_index) {
    double activation = work->activations[sweep_index];
    return work->free_masks[sweep_index] >> work->chain & 1 &&
           !bm_is_grouped(work->groups, sweep_index) &&
           (work->words[sweep_index] >> work->chain & 1 ? activation < 0 : activation > 0);
}

static void push_if_downhill(worklist *work, size_t sweep_index) {
    if (!work->is_stacked[sweep_index] && is_downhill(work, sweep_index)) {
        work->is_stacked[sweep_index] = true;
        work->stack[work->size++] = (int32_t)sweep_index;
    }
}

/* Flips the top unit of the stack if that lowers the energy. Returns the links visited. */
static int32_t pop_and_flip(worklist *work) {
    const bm_model *model = work->model;
    const bm_graph *graph = model->graph;
    size_t sweep_index = (size_t)work->stack[--work->size];
    work->is_stacked[sweep_index] = false;
    if (!is_downhill(work, sweep_index))
        return 0;
    int32_t start = graph->row_start[sweep_index], end = graph->row_start[sweep_index + 1];
    /* The increments accumulate rounding errors, which must not cause a flip. */
    work->activations[sweep_index] =
        bm_compute_activation(model, work->words, sweep_index, work->chain);
    if (!is_downhill(work, sweep_index))
        return end - start;
    work->words[sweep_index] ^= UINT64_C(1) << work->chain;
    double factor =
        (model->form == BM_SPIN ? 4 : 1) * (work->words[sweep_index] >> work->chain & 1 ? 1 : -1);
    const int32_t *neighbours = bm_get_row_neighbours(graph), *links = bm_get_row_links(graph);
    for (int32_t k = start; k < end; k++) {
        work->activations[neighbours[k]] += factor * model->weights[links[k]];
        push_if_downhill(work, (size_t)neighbours[k]);
    }
    return 2 * (end - start);
}

static void descend_chain(worklist *work, bm_poll_state *poll_state) {
    const bm_graph *graph = work->model->graph;
    size_t units = graph->units;
    for (size_t sweep_index = 0; sweep_index < units; sweep_index++)
        work->activations[sweep_index] =
            bm_compute_activation(work->model, work->words, sweep_index, work->chain);
    bm_should_stop(poll_state, 10.0 * (double)(units + graph->links));
    /* In index order, every wall could travel the whole chain. In golden-ratio order, a wall soon
     * meets another. An odd stride modulo a power of two visits every index. */
    size_t period = 1;
    while (period < units)
        period *= 2;
    size_t stride = (size_t)(0.6180339887 * (double)period) | 1;
    /* The limit guards against float64 rounding cycles. */
    uint64_t remaining_pops = SWEEPS_PER_ROUND * (uint64_t)units;
    for (size_t k = 0, start = 0; k < period; k++, start = (start + stride) & (period - 1)) {
        if (start < units)
            push_if_downhill(work, start);
        for (; work->size; remaining_pops--)
            if (!remaining_pops || bm_should_stop(poll_state, 20 + 5.0 * pop_and_flip(work)))
                return;
    }
}

static bm_status descend_by_worklist(bm_chains *chains, size_t block_index,
                                     bm_poll_state *poll_state) {
    size_t units = chains->model->graph->units;
    bm_block *block = bm_get_block(chains, block_index);
    worklist work = {.activations = bm_allocate(units, sizeof(double)),
                     .stack = bm_allocate(units, sizeof(int32_t)),
                     .is_stacked = bm_allocate(units, sizeof(bool)),
                     .model = chains->model,
                     .words = block->words,
                     .groups = chains->groups,
                     .free_masks = bm_get_free_masks(block, units)};
    bm_status status = work.activations && work.stack && work.is_stacked
                           ? bm_graph_prepare_rows(chains->model->graph, poll_state)
                           : BM_ERROR_MEMORY;
    for (; !status && work.chain < bm_get_chain_count(chains, block_index); work.chain++) {
        descend_chain(&work, poll_state);
        status = poll_state->stopped ? BM_INTERRUPTED : BM_OK;
    }
    bm_invalidate_cache(chains, block_index);
    bm_free(work.activations);
    bm_free(work.stack);
    bm_free(work.is_stacked);
    return status;
}

bm_status bm_chains_settle(bm_chains *chains, const bm_share *requested_share) {
    /* A descent terminates in exact arithmetic; the limit guards against float64 rounding
     * cycles. */
    const size_t max_sweeps = 10000 + 10 * chains->model->graph->units;
    bm_share share;
    bm_status status = bm_resolve_share(chains, requested_share, &share);
    bm_poll_state poll_state = {.poll = share.poll};
    for (size_t k = 0; !status && k < share.blocks; k++) {
        bool changed = true;
        for (size_t sweep = 1; !status && changed && sweep <= max_sweeps; sweep++) {
            if (sweep % SWEEPS_PER_ROUND == 0)
                status = descend_by_worklist(chains, share.first_block + k, &poll_state);
            if (!status)
                status = bm_descend_block(chains, share.first_block + k, &poll_state, &changed);
        }
    }
    return status;
}
