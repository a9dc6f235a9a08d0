/* Sums over the links of one unit, for all chains of a block: the innermost loops of the
 * replica-parallel kernels.
 *
 * `words` has one bit per chain. Rows may be read up to BM_ROW_PADDING entries beyond their end.
 * The sums are exact or have a fixed order, so backends may use different algorithms. */
#ifndef BM_SIMD_LINK_SUMS_H
#define BM_SIMD_LINK_SUMS_H

#include "../ordered_sum.h"
#include "vector.h"

typedef struct {
    const uint64_t *words;
    const int32_t *neighbours, *weights;
    int32_t degree;
} link_row;

#ifdef VECTOR_SUBSET_SUM_LOOKUP
#include "avx512_link_sums.h"
#elif defined(VECTOR_SIGN_SUMS)
#include "avx2_link_sums.h"
#endif

/* sum_links32 and sum_links16 write `slices` vectors of int32. */
INLINE void sum_links32(link_row row, int32_t bias, int slices, vec *sums) {
#ifdef VECTOR_SUBSET_SUM_LOOKUP
    if (slices > 1) {
        lookup_sums32(row, bias, slices, sums);
        return;
    }
#endif
    BM_UNROLL for (int g = 0; g < slices; g++) sums[g] = vec_set32(bias);
    for (int32_t k = 0; k < row.degree; k++) {
        vec weight = vec_set32(row.weights[k]);
        const uint64_t *word = row.words + row.neighbours[k];
        BM_UNROLL for (int g = 0; g < slices; g++) sums[g] =
            vec_add32_where(sums[g], load_mask(word, 16, g), weight);
    }
}

INLINE void add_link16(link_row row, int32_t k, int vectors, vec *sums) {
    vec weight = vec_set16((int16_t)row.weights[k]);
    const uint64_t *word = row.words + row.neighbours[k];
    BM_UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        vec_add16_where(sums[v], load_mask(word, 32, v), weight);
}

/* For sums that fit in int16. */
INLINE void sum_links16(link_row row, int32_t bias, int slices, vec *sums) {
#ifdef VECTOR_SUBSET_SUM_LOOKUP
    if (slices > 2) {
        lookup_sums16(row, bias, sums);
        return;
    }
#endif
    int vectors = (slices + 1) / 2;
#ifdef VECTOR_SIGN_SUMS
    if (slices > 1) {
        sum_by_signs16(row, bias, vectors, sums);
        return;
    }
#endif
    /* Two accumulators shorten the dependency chain of the additions. */
    vec even[2] = {vec_set16((int16_t)bias), vec_set16((int16_t)bias)};
    vec odd[2] = {vec_zero(), vec_zero()};
    int32_t k = 0;
    for (; k + 1 < row.degree; k += 2) {
        add_link16(row, k, vectors, even);
        add_link16(row, k + 1, vectors, odd);
    }
    if (k < row.degree)
        add_link16(row, k, vectors, even);
    int16_t sums16[64] = {0};
    BM_UNROLL for (int v = 0; v < vectors; v++)
        vec_store(sums16 + 32 * v, vec_add16(even[v], odd[v]));
    BM_UNROLL for (int g = 0; g < slices; g++) sums[g] = vec_widen16(sums16 + 16 * g);
}

/* bm_sum_chain_terms for 8 chains per vector of doubles. */
INLINE void add_terms(const bm_terms *terms, int vectors, vec *sums) {
#ifdef VECTOR_SUBSET_SUM_LOOKUP
    lookup_terms(terms, vectors, sums);
#else
    BM_UNROLL for (int v = 0; v < vectors; v++) {
        vec sum = vec_zero();
        BM_UNROLL for (int j = 0; j < BM_TERM_COUNT; j++) sum =
            vec_addd_where(sum, terms->chain_masks[j] >> 8 * v, vec_setd(terms->values[j]));
        sums[v] = vec_addd(sums[v], sum);
    }
#endif
}

#endif
