/* Eight parallel streams of SFC64 (Doty-Humphrey), for the bit-sliced kernel, whose time goes
 * mostly to random words. Without a rotate instruction a word takes 9 operations, against 14 for
 * xoshiro256++. */
#ifndef BM_SIMD_SFC64_H
#define BM_SIMD_SFC64_H

#include "noise.h"

/* The streams of one subvector. */
typedef struct {
    subvec a, b, c, counter;
} sfc_streams;

typedef struct {
    sfc_streams subvecs[SUBVEC_COUNT];
} sfc_generator;

/* The whole state is uniformly random, so no output needs to be discarded. */
INLINE void seed_sfc(sfc_generator *generator, bm_generator *source) {
    streams seeds = streams_load(source);
    vec a = draw_bits(&seeds), b = draw_bits(&seeds), c = draw_bits(&seeds);
    streams_store(source, &seeds);
    BM_UNROLL for (int p = 0; p < SUBVEC_COUNT; p++) generator->subvecs[p] =
        (sfc_streams){a.subvecs[p], b.subvecs[p], c.subvecs[p], subvec_set32(0)};
}

INLINE subvec draw_sfc_bits(sfc_streams *from) {
    static const uint64_t ones[BM_STREAMS] = {1, 1, 1, 1, 1, 1, 1, 1};
    subvec b = from->b, c = from->c;
    subvec bits = subvec_add64(subvec_add64(from->a, from->counter), b);
    from->counter = subvec_add64(from->counter, subvec_load(ones));
    from->a = subvec_xor(b, subvec_right64(b, 11));
    from->b = subvec_add64(c, subvec_left64(c, 3));
    from->c = subvec_add64(subvec_rotate64_by24(c), bits);
    return bits;
}

#endif
