/* The working memory of `bm_rbm_train`. */
#ifndef BM_RBM_TRAINER_H
#define BM_RBM_TRAINER_H

#include "../poll.h"
#include "../platform.h"
#include "../random.h"
#include "rbm.h"

/* Matrices of 16-bit numbers are cut into panels of this many columns. A row of a panel is PANEL /
 * 2 words: in each run of 32 columns, word k holds column k in its upper half and k + 16 in its
 * lower. */
#define PANEL 128
#define PANEL_WORDS (PANEL / 2)
/* Sums in fixed point are limited by their loads, so more of a panel must stay in the L1 cache. */
#define FIXED_POINT_PANEL 64
/* A chunk is the rows of data that are multiplied together. */
#define MAX_CHUNK_ROWS 128

/* In fixed point a probability is at most this, so that the sum over a chunk fits in int16. */
#define PROBABILITY_SCALE (INT16_MAX / MAX_CHUNK_ROWS)

/* bfloat16 if `scale` is 0. Otherwise fixed point: x is stored as ceil(scale * x - threshold). */
typedef struct {
    float scale, threshold;
} bm_format;

static inline size_t bm_get_panel_width(bm_format format) {
    return format.scale != 0 ? FIXED_POINT_PANEL : PANEL;
}

/* A nonzero entry of a sparse vector. */
typedef struct {
    uint32_t index;
    float value;
} bm_entry;

/* Vector k has the entries from starts[k] up to starts[k + 1]. */
typedef struct {
    size_t *starts;
    bm_entry *entries;
} bm_sparse;

typedef struct {
    size_t units, padded; /* padded to whole panels */
    float *biases;        /* padded; as they were at the start of the batch */
    float *gradient;      /* of the biases, over the batch so far */
    uint32_t *incoming;   /* panels of this layer's units, with a row for each of the other's */
    uint16_t *states; /* `padded` bits for each chain; in the visible layer, then for each row */
} bm_layer;

typedef struct {
    size_t rows, first_chain, chains;
    float weight; /* of a chain's gradient: negative, and such that the chains balance the rows */
} bm_chunk;

typedef struct {
    bm_generator generator;
    bm_chunk chunk;
    const bm_rbm *model;
    bm_layer visible, hidden;
    bm_format weight_format;
    bm_sparse rows;          /* the chunk's data, then its chains */
    bm_sparse columns;       /* the same by visible unit, with the chunk's weight for the chains */
    uint32_t *probabilities; /* one panel of hidden units, with a row for each of `rows` */
    float *activations;      /* with groups: those of the visible units, for each chain */
    uint16_t *grouped_mask;  /* with groups: a bit for each visible unit that is in one */
} bm_trainer;

#endif
