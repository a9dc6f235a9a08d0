/* Runs chains along a schedule, with the log weights of annealed importance sampling (Neal 2001).
 *
 * The kernels sample quantized models, which may differ between sweeps. Summed by parts, the log
 * weight is E_0 / T_0 - E_K / T_K + the sum over sweeps of (energy change) / T. Each kernel reports
 * the change in the model that it samples, so with float64 energies at both ends the weights are
 * unbiased for the float64 model. */
#include "observers.h"
#include "sweep.h"

static bool are_temperatures_valid(const bm_chains *chains, const bm_run *run) {
    size_t sweeps = run->sweep_stride ? run->sweeps : bm_min(run->sweeps, 1);
    size_t columns = run->chain_stride ? chains->count : 1;
    bool valid = true;
    for (size_t sweep = 0; sweep < sweeps; sweep++)
        for (size_t chain = 0; chain < columns; chain++)
            valid &= run->temperatures[sweep * run->sweep_stride + chain * run->chain_stride] >= 0;
    return valid;
}

static bool are_importance_temperatures_valid(const bm_run *run) {
    bool valid = bm_is_invertible(run->importance.previous_temperature);
    for (size_t sweep = 0; sweep < (run->sweep_stride ? run->sweeps : bm_min(run->sweeps, 1));
         sweep++)
        valid &= bm_is_invertible(run->temperatures[sweep * run->sweep_stride]);
    return valid;
}

static bm_status validate_run(const bm_chains *chains, const bm_run *run) {
    if (!are_temperatures_valid(chains, run))
        return BM_ERROR_TEMPERATURE;
    if (!bm_are_proposals_valid(chains->model->graph, &run->pair_proposals))
        return BM_ERROR_ARGUMENT;
    if (!run->importance.log_weights)
        return BM_OK;
    bool can_sum_out = chains->rule == BM_GIBBS && chains->order == BM_SWEEP_ORDER;
    if (!run->running_energies || run->chain_stride || (run->importance.sum_out && !can_sum_out))
        return BM_ERROR_ARGUMENT;
    return are_importance_temperatures_valid(run) ? BM_OK : BM_ERROR_TEMPERATURE;
}

static bm_block_run make_block_run(const bm_chains *chains, const bm_run *run, size_t block) {
    bm_block_run result = {.block = block, .chain_stride = run->chain_stride};
    if (run->running_energies)
        result.energies = run->running_energies + block * BM_BLOCK;
    if (run->importance.log_weights) {
        result.log_weights = run->importance.log_weights + block * BM_BLOCK;
        result.previous_temperature = run->importance.previous_temperature;
        if (run->importance.sum_out)
            result.summed_count = bm_chains_summable_units(chains, block, &result.first_summed);
    }
    return result;
}

/* The kernel adds the terms of the summed units. */
static void update_log_weights(const bm_chains *chains, bm_block_run *run) {
    double beta_step = 1 / run->temperatures[0] - 1 / run->previous_temperature;
    bm_refresh_energies(chains, run);
    for (int chain = 0, count = bm_get_chain_count(chains, run->block); chain < count; chain++)
        run->log_weights[chain] -= beta_step * run->energies[chain];
}

static bool has_observers(const bm_run *run) {
    return run->counts || run->totals || run->states || run->energies || run->keep_best ||
           run->importance.log_weights;
}

static bm_status run_blocks(bm_sweeper *sweeper, size_t first_block, size_t count, size_t every,
                            bm_observer *observer) {
    const bm_run *run = observer->run;
    const bm_chains *chains = sweeper->chains;
    bm_block_run blocks[BM_BATCH_BLOCKS];
    for (size_t k = 0; k < count; k++)
        blocks[k] = make_block_run(chains, run, first_block + k);
    bm_status status = BM_OK;
    for (size_t sweep = 0, sweeps_until_observation = every, observation = 0;
         !status && sweep < run->sweeps; sweep++) {
        for (size_t k = 0; k < count; k++) {
            blocks[k].temperatures = run->temperatures + sweep * run->sweep_stride +
                                     blocks[k].block * BM_BLOCK * run->chain_stride;
            if (blocks[k].log_weights)
                update_log_weights(chains, &blocks[k]);
        }
        status = bm_sweep_blocks(sweeper, blocks, count);
        for (size_t k = 0; k < count; k++)
            blocks[k].previous_temperature = blocks[k].temperatures[0];
        if (run->importance.log_weights)
            bm_batch_store(&sweeper->batch);
        if (status || !has_observers(run) || --sweeps_until_observation)
            continue;
        bm_batch_store(&sweeper->batch);
        for (size_t k = 0; k < count; k++) {
            if (run->energies)
                bm_refresh_energies(chains, &blocks[k]);
            bm_observe(observer, blocks[k].block, observation);
        }
        observation++;
        sweeps_until_observation = every;
    }
    bm_batch_unload(&sweeper->batch);
    for (size_t k = 0; k < count; k++)
        bm_refresh_energies(chains, &blocks[k]);
    bm_observer_flush_totals(observer, first_block);
    return status;
}

bm_status bm_chains_run(bm_chains *chains, const bm_share *requested_share, const bm_run *run) {
    bm_share share;
    bm_status status = bm_resolve_share(chains, requested_share, &share);
    if (status || (status = validate_run(chains, run)))
        return status;
    size_t every = run->every ? run->every : 1;
    bm_poll_state poll_state = {.poll = share.poll};
    /* Blocks that share no kernel would only compete for the cache. The observer buffers totals
     * for one block at a time. */
    size_t step = bm_can_batch_blocks(chains) && !run->totals ? BM_BATCH_BLOCKS : 1;
    bm_sweeper sweeper = {chains, &run->pair_proposals, &poll_state,
                          .batch.max_block_count = bm_min(step, share.blocks)};
    bm_observer observer;
    status =
        bm_observer_init(&observer, chains, run, run->sweeps / every * share.blocks, &poll_state);
    for (size_t k = 0; !status && k < share.blocks; k += step)
        status = run_blocks(&sweeper, share.first_block + k, bm_min(step, share.blocks - k), every,
                            &observer);
    bm_batch_destroy(&sweeper.batch);
    bm_observer_finish(&observer);
    return poll_state.stopped ? BM_INTERRUPTED : status;
}
