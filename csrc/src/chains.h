/* The states of a set of chains, block by block. */
#ifndef BM_CHAINS_H
#define BM_CHAINS_H

#include "batching.h"
#include "groups.h"
#include "model.h"
#include "random.h"

/* Up to BM_BLOCK chains, bit-packed: one word per sweep index, one bit per chain. A block
 * contains no pointers, so memcpy serializes it. Layout of `words`:
 *   section     length
 *   states      units    bits of nonexistent chains are 0
 *   reserved    units+1  unused, but part of the serialized format
 *   free masks  units    1 where the chain exists and the unit is not clamped
 *   best states units
 *   padding     BM_BLOCK_PADDING, so that vector loads may overrun a section */
#define BM_BLOCK_PADDING 8

struct bm_block {
    bm_generator generator;
    bm_generator auxiliary_generator; /* for draws outside the inner vector loops */
    double best_energies[BM_BLOCK];
    double accumulated_savings, flip_rate_correction; /* see bm_kernel_choice */
    uint64_t words[];
};

static inline uint64_t *bm_get_free_masks(bm_block *block, size_t units) {
    return block->words + 2 * units + 1;
}

static inline uint64_t *bm_get_best_states(bm_block *block, size_t units) {
    return block->words + 3 * units + 1;
}

/* Per-chain state of the cached kernels for one block. It is derived from the block's words, so
 * it is not serialized, and other code that modifies those words only invalidates it. */
struct bm_cache {
    bm_kernel valid_for_kernel; /* BM_NO_KERNEL when invalid */
    int32_t *activations;       /* chain-major (eager update) or panel-major (deferred update) */
    uint64_t *on_masks, *free_masks; /* panels x chains, one bit per sweep index */
    /* Per chain: its unclamped sweep indices (random order) or its flip log (deferred update). */
    int32_t *lists;
    size_t list_capacity;
    uint32_t *lengths; /* per list, or panels x chains: the log length after each panel pass */
    uint8_t *subset_indices;  /* scratch space of the tiled kernels: one byte per quad and chain */
    void *group_scratch;      /* see group_workspace in kernels/group_update.h */
    uint16_t *lookup_indices; /* see kernels/group_couplings.h */
};

struct bm_chains {
    const bm_model *model;
    size_t count, blocks, block_bytes;
    bm_rule rule;
    bm_order order;
    bm_kernel preferred_kernel; /* for tests and benchmarks: selected whenever eligible */
    /* The blocks that the cost model assumes in a batch. It is a setting, and not derived from
     * `blocks`, so that a chunk of a large set of chains selects the same kernels as the set. */
    size_t batch_blocks;
    bool has_pooled_noise; /* see bm_chains_set_batching */
    float *prior;          /* by sweep index, padded to a multiple of BM_PANEL, or NULL */
    bm_groups *groups;     /* or NULL */
    unsigned char *memory;
    bm_cache *caches;
};

static inline bm_block *bm_get_block(const bm_chains *chains, size_t block) {
    return (bm_block *)(chains->memory + block * chains->block_bytes);
}

static inline int bm_get_chain_count(const bm_chains *chains, size_t block) {
    return (int)bm_min(chains->count - block * BM_BLOCK, BM_BLOCK);
}

static inline uint64_t bm_make_low_mask(size_t count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* Validates a block range, and expands NULL to all blocks. */
bm_status bm_resolve_share(const bm_chains *chains, const bm_share *requested_share,
                           bm_share *share);
void bm_invalidate_cache(bm_chains *chains, size_t block);
void bm_invalidate_caches(bm_chains *chains);
bm_status bm_cache_allocate(bm_cache *cache, const bm_graph *graph, int chains);
bm_status bm_allocate_group_scratch(bm_cache *cache, const bm_groups *groups);
/* Frees the caches, removes the clamps, resets the best energies and draws new states. */
void bm_reset_blocks(bm_chains *chains);

#endif
