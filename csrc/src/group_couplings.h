/* The weights of a machine with one-hot groups, in the layout of group_layout.h.
 *
 * The weights from one chunk to one unit are eight int16, which a byte shuffle looks up in 16 or
 * more chains at once. A *column* holds them for all chunks of a target: for a group, the weights
 * of one unit minus those of the first. Weights that are too large for int16 are split into digits,
 * one *plane* of columns for each. A *batch* is consecutive chunks of a plane whose sum fits
 * int16.
 *
 * A large source takes several lookups, of which only one is nonzero. Its target's leading columns
 * are therefore transposed into *strips* of BM_STRIP_COLUMNS, from which a chain adds one row. */
#ifndef BM_GROUP_COUPLINGS_H
#define BM_GROUP_COUPLINGS_H

#include "group_layout.h"
#include "model.h"

/* A batch then holds 31 sources, and three planes hold any int32. */
#define BM_DIGIT_BITS 11

/* The CSR weights and the biases, both in steps, are in the bm_table that owns this. */
typedef struct bm_group_couplings {
    void *next; /* the model's bm_table for another layout or scale */
    const bm_group_layout *layout;
    int32_t scale;        /* the weights are multiples of this many coefficient steps */
    size_t *weight_start; /* target -> its first entry in `weights` */
    int16_t *weights; /* by target, plane, column, chunk and state; a strip has its column last */
    size_t *batch_start; /* target -> its first entry in `batch_ends` */
    int32_t *batch_ends; /* positions in the target's chunks; the last position ends a plane */
} bm_group_couplings;

/* Returns the coarsest table that is accurate at `temperature`, and builds it on first use. */
bm_status bm_model_get_group_table(const bm_model *model, const bm_groups *groups,
                                   double temperature, bm_poll_state *poll_state,
                                   const bm_table **table);
void bm_group_couplings_destroy(bm_group_couplings *couplings);

#endif
