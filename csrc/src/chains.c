/* Creates chains, and sets, clamps, resamples and serializes their states. */
#include "chains.h"

#include <math.h>

static size_t get_unit_count(const bm_chains *chains) { return chains->model->graph->units; }

static void unclamp_all_units(bm_chains *chains, size_t block) {
    uint64_t *free_masks = bm_get_free_masks(bm_get_block(chains, block), get_unit_count(chains));
    uint64_t chain_mask = bm_make_low_mask((size_t)bm_get_chain_count(chains, block));
    for (size_t sweep_index = 0; sweep_index < get_unit_count(chains); sweep_index++)
        free_masks[sweep_index] = chain_mask;
}

static void reset_best_energies(bm_block *block) {
    for (int chain = 0; chain < BM_BLOCK; chain++)
        block->best_energies[chain] = INFINITY;
}

bm_status bm_chains_create(const bm_model *model, size_t count, bm_rule rule, bm_order order,
                           uint64_t seed, uint64_t first_block, bm_chains **result) {
    *result = NULL;
    if ((unsigned)rule > BM_METROPOLIS || (unsigned)order > BM_RANDOM_ORDER)
        return BM_ERROR_ARGUMENT;
    bm_chains *chains = bm_allocate(1, sizeof *chains);
    if (!chains)
        return BM_ERROR_MEMORY;
    size_t words = 4 * model->graph->units + 1 + BM_BLOCK_PADDING;
    *chains = (bm_chains){
        .model = model, .count = count, .rule = rule, .order = order, .batch_blocks = 1};
    chains->blocks = count / BM_BLOCK + (count % BM_BLOCK != 0);
    chains->block_bytes = bm_round_up(sizeof(bm_block) + words * sizeof(uint64_t), BM_CACHE_LINE);
    chains->memory = bm_allocate(chains->blocks, chains->block_bytes);
    chains->caches = chains->memory ? bm_allocate(chains->blocks, sizeof(bm_cache)) : NULL;
    if (!chains->caches) {
        bm_chains_destroy(chains);
        return BM_ERROR_MEMORY;
    }
    for (size_t block_index = 0; block_index < chains->blocks; block_index++) {
        bm_block *block = bm_get_block(chains, block_index);
        bm_generator_seed(&block->generator, seed, 2 * (first_block + block_index));
        bm_generator_seed(&block->auxiliary_generator, seed, 2 * (first_block + block_index) + 1);
        block->flip_rate_correction = 1;
        reset_best_energies(block);
        unclamp_all_units(chains, block_index);
    }
    bm_chains_randomize(chains);
    *result = chains;
    return BM_OK;
}

static void destroy_cache(bm_cache *cache) {
    bm_free(cache->activations);
    bm_free(cache->on_masks);
    bm_free(cache->free_masks);
    bm_free(cache->lists);
    bm_free(cache->lengths);
    bm_free(cache->subset_indices);
    bm_free(cache->group_scratch);
    bm_free(cache->lookup_indices);
    *cache = (bm_cache){.valid_for_kernel = BM_NO_KERNEL};
}

bm_status bm_cache_allocate(bm_cache *cache, const bm_graph *graph, int chains) {
    if (cache->activations)
        return BM_OK;
    size_t panels = (size_t)chains * graph->panels;
    /* An odd number of cache lines per list avoids cache set conflicts between the lists. */
    cache->list_capacity = bm_round_up(3 * graph->units + 8, 32) + 16;
    cache->activations = bm_allocate(panels, BM_PANEL * sizeof(int32_t));
    cache->on_masks = bm_allocate(panels, sizeof(uint64_t));
    cache->free_masks = bm_allocate(panels, sizeof(uint64_t));
    cache->lists = bm_allocate((size_t)chains, cache->list_capacity * sizeof(int32_t));
    cache->lengths = bm_allocate(panels, sizeof(uint32_t));
    if (cache->activations && cache->on_masks && cache->free_masks && cache->lists &&
        cache->lengths)
        return BM_OK;
    destroy_cache(cache);
    return BM_ERROR_MEMORY;
}

bm_status bm_allocate_group_scratch(bm_cache *cache, const bm_groups *groups) {
    const size_t unit_bytes =
        BM_BLOCK * (sizeof(double) + 2 * sizeof(float)) + 2 * sizeof(uint64_t);
    if (!cache->group_scratch)
        cache->group_scratch = bm_allocate(groups->max_size, unit_bytes);
    if (!cache->lookup_indices)
        cache->lookup_indices = bm_allocate(groups->chunk_count, 2 * BM_BLOCK * sizeof(uint16_t));
    return cache->group_scratch && cache->lookup_indices ? BM_OK : BM_ERROR_MEMORY;
}

void bm_reset_blocks(bm_chains *chains) {
    for (size_t block = 0; block < chains->blocks; block++) {
        destroy_cache(&chains->caches[block]);
        reset_best_energies(bm_get_block(chains, block));
        unclamp_all_units(chains, block);
    }
    bm_chains_randomize(chains);
}

void bm_chains_destroy(bm_chains *chains) {
    if (!chains)
        return;
    for (size_t block = 0; chains->caches && block < chains->blocks; block++)
        destroy_cache(&chains->caches[block]);
    bm_free(chains->caches);
    bm_free(chains->memory);
    bm_free(chains->prior);
    bm_groups_destroy(chains->groups);
    bm_free(chains);
}

void bm_invalidate_cache(bm_chains *chains, size_t block) {
    chains->caches[block].valid_for_kernel = BM_NO_KERNEL;
    bm_get_block(chains, block)->accumulated_savings = 0;
}

void bm_invalidate_caches(bm_chains *chains) {
    for (size_t block = 0; block < chains->blocks; block++)
        bm_invalidate_cache(chains, block);
}

bm_status bm_resolve_share(const bm_chains *chains, const bm_share *requested_share,
                           bm_share *share) {
    *share = requested_share ? *requested_share : (bm_share){.blocks = chains->blocks};
    bool in_range = share->first_block <= chains->blocks &&
                    share->blocks <= chains->blocks - share->first_block;
    return in_range ? BM_OK : BM_ERROR_ARGUMENT;
}

bm_status bm_chains_set_model(bm_chains *chains, const bm_model *model) {
    if (!bm_graph_equal(chains->model->graph, model->graph))
        return BM_ERROR_ARGUMENT;
    chains->model = model;
    /* Energies under the previous coefficients are not comparable. */
    for (size_t block = 0; block < chains->blocks; block++)
        reset_best_energies(bm_get_block(chains, block));
    bm_invalidate_caches(chains);
    return BM_OK;
}

bm_status bm_chains_set_prior(bm_chains *chains, const double *prior) {
    const bm_graph *graph = chains->model->graph;
    /* Saturates any probability, yet is small beside a lazy rejection's threshold. */
    const double max_log_odds = 1e6;
    float *sweep_order_prior = NULL;
    if (prior) {
        for (size_t unit = 0; unit < graph->units; unit++)
            if (!isfinite(prior[unit]))
                return BM_ERROR_COEFFICIENT;
        if (!(sweep_order_prior = bm_allocate(graph->panels * BM_PANEL, sizeof(float))))
            return BM_ERROR_MEMORY;
        for (size_t sweep_index = 0; sweep_index < graph->units; sweep_index++)
            sweep_order_prior[sweep_index] =
                (float)fmax(-max_log_odds, fmin(max_log_odds, prior[graph->order[sweep_index]]));
    }
    bm_free(chains->prior);
    chains->prior = sweep_order_prior;
    return BM_OK;
}

void bm_chains_set_batching(bm_chains *chains, size_t total_count, bool has_pooled_noise) {
    chains->batch_blocks = bm_min(1 + (total_count - !!total_count) / BM_BLOCK, BM_BATCH_BLOCKS);
    chains->has_pooled_noise = has_pooled_noise;
}

static void set_free_bits(bm_block *block, size_t units, size_t sweep_index, uint64_t bits) {
    block->words[sweep_index] ^=
        (block->words[sweep_index] ^ bits) & bm_get_free_masks(block, units)[sweep_index];
}

/* Loads int8 rows as states or, if `is_clamp`, as the entries of a clamp. */
static void load_rows(bm_chains *chains, const int8_t *rows, size_t stride, bool is_clamp) {
    const bm_model *model = chains->model;
    size_t units = get_unit_count(chains);
    for (size_t block_index = 0; block_index < chains->blocks; block_index++) {
        bm_block *block = bm_get_block(chains, block_index);
        int count = bm_get_chain_count(chains, block_index);
        for (size_t first = 0; first < units; first += BM_PANEL) {
            size_t width = bm_min(units - first, BM_PANEL);
            const int8_t *tile = rows + block_index * BM_BLOCK * stride + first;
            uint64_t positive_mask[BM_PANEL], negative_mask[BM_PANEL];
            model->kernels.pack(tile, stride, count, width, positive_mask,
                                is_clamp ? negative_mask : NULL);
            for (size_t k = 0; k < width; k++) {
                size_t sweep_index = (size_t)model->graph->sweep_index[first + k];
                uint64_t *free_masks = bm_get_free_masks(block, units) + sweep_index;
                if (is_clamp) {
                    block->words[sweep_index] =
                        (block->words[sweep_index] | positive_mask[k]) & ~negative_mask[k];
                    *free_masks =
                        bm_make_low_mask((size_t)count) & ~(positive_mask[k] | negative_mask[k]);
                } else {
                    set_free_bits(block, units, sweep_index, positive_mask[k]);
                }
            }
        }
    }
    bm_invalidate_caches(chains);
}

void bm_chains_set_states(bm_chains *chains, const int8_t *states, size_t stride) {
    load_rows(chains, states, stride, false);
    bm_repair_groups(chains, states, stride);
}

bm_status bm_chains_clamp(bm_chains *chains, const int8_t *clamp, size_t stride) {
    load_rows(chains, clamp, stride, true);
    return bm_repair_groups(chains, NULL, 0) ? BM_OK : BM_ERROR_GROUP;
}

void bm_chains_randomize(bm_chains *chains) {
    size_t units = get_unit_count(chains);
    for (size_t block_index = 0; block_index < chains->blocks; block_index++) {
        bm_block *block = bm_get_block(chains, block_index);
        for (size_t sweep_index = 0; sweep_index < units; sweep_index++)
            set_free_bits(block, units, sweep_index,
                          bm_draw_uint64(&block->auxiliary_generator, sweep_index % BM_STREAMS));
    }
    /* Random bits that are already valid are uniform by symmetry. */
    bm_repair_groups(chains, NULL, 0);
    bm_invalidate_caches(chains);
}

bm_status bm_chains_select(bm_chains *chains, const int64_t *parents) {
    for (size_t chain = 0; chain < chains->count; chain++)
        if (parents[chain] < 0 || (uint64_t)parents[chain] >= chains->count)
            return BM_ERROR_ARGUMENT;
    /* Transpose one panel at a time, so that each chain is one word to copy. */
    uint64_t *chain_words = bm_allocate(chains->blocks, BM_BLOCK * sizeof(uint64_t));
    if (!chain_words)
        return BM_ERROR_MEMORY;
    size_t units = get_unit_count(chains);
    for (size_t first = 0; first < units; first += BM_PANEL) {
        size_t width = bm_min(units - first, BM_PANEL);
        for (size_t block_index = 0; block_index < chains->blocks; block_index++) {
            uint64_t *bit_matrix = chain_words + block_index * BM_BLOCK;
            memcpy(bit_matrix, bm_get_block(chains, block_index)->words + first,
                   width * sizeof(uint64_t));
            chains->model->kernels.transpose(bit_matrix);
        }
        for (size_t block_index = 0; block_index < chains->blocks; block_index++) {
            uint64_t bit_matrix[BM_BLOCK] = {0};
            for (int chain = 0, count = bm_get_chain_count(chains, block_index); chain < count;
                 chain++)
                bit_matrix[chain] = chain_words[parents[block_index * BM_BLOCK + (size_t)chain]];
            chains->model->kernels.transpose(bit_matrix);
            for (size_t k = 0; k < width; k++)
                set_free_bits(bm_get_block(chains, block_index), units, first + k, bit_matrix[k]);
        }
    }
    bm_free(chain_words);
    bm_repair_groups(chains, NULL, 0);
    bm_invalidate_caches(chains);
    return BM_OK;
}

size_t bm_chains_summable_units(const bm_chains *chains, size_t block, size_t *first) {
    const bm_graph *graph = chains->model->graph;
    size_t size = *first = 0;
    if (block >= chains->blocks)
        return 0;
    const uint64_t *free_masks = bm_get_free_masks(bm_get_block(chains, block), graph->units);
    uint64_t free_count = 0, max_free_count = 0;
    for (size_t sweep_index = 0, class_start = 0; sweep_index < graph->units; sweep_index++) {
        if (!bm_is_grouped(chains->groups, sweep_index))
            free_count += bm_popcount(free_masks[sweep_index]);
        if (!(graph->color_class_ends[sweep_index / BM_PANEL] >> sweep_index % BM_PANEL & 1))
            continue;
        if (free_count > max_free_count) {
            max_free_count = free_count;
            *first = class_start;
            size = sweep_index + 1 - class_start;
        }
        class_start = sweep_index + 1;
        free_count = 0;
    }
    return size;
}

size_t bm_chains_saved_size(const bm_chains *chains) {
    return chains->blocks * chains->block_bytes;
}

void bm_chains_save(const bm_chains *chains, void *bytes) {
    memcpy(bytes, chains->memory, bm_chains_saved_size(chains));
}

void bm_chains_restore(bm_chains *chains, const void *bytes) {
    bm_invalidate_caches(chains);
    memcpy(chains->memory, bytes, bm_chains_saved_size(chains));
}
