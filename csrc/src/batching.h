/* Settings of the bit-sliced kernel for the package's own drivers. They are not in the public API,
 * since they give up some of its guarantees. */
#ifndef BM_BATCHING_H
#define BM_BATCHING_H

#include "kernels.h"

/* Selects kernels for a set of `total_count` chains that share batches, and not for single blocks.
 * Chunks of a set then give its results only if all have this setting.
 *
 * With `has_pooled_noise`, the chains of a batch read the same variates at different units. Each is
 * still an exact Markov chain, but they are correlated. Results are then independent of the shares
 * only if those start at multiples of BM_BATCH_BLOCKS. */
void bm_chains_set_batching(bm_chains *chains, size_t total_count, bool has_pooled_noise);

#endif
