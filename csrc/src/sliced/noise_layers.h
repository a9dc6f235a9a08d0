/* The noise of the bit-sliced kernel, as independent Bernoulli variates: one per *layer*.
 *
 * A unit flips if an integer variate reaches the cost of the flip, in levels (see program.h).
 *
 * Metropolis: the variate is geometric. If its ratio is q, its binary digits are independent, and
 * digit k has the odds q^(2^k). Each digit is a layer. For a residue of 1, the first layer is the
 * digit of half a level, which rounds the variate up.
 *
 * Gibbs: the variate is logistic, with a fair sign. Its magnitude M is the number of the last layer
 * that is 1, so layer m has the probability P(M = m) / P(M <= m).
 *
 * A layer starts from a *dense* part, whose dyadic probability takes one random word per digit. A
 * Poisson number of *events*, at uniform positions, then set or clear bits to make it exact. */
#ifndef BM_SLICED_NOISE_LAYERS_H
#define BM_SLICED_NOISE_LAYERS_H

#include "../random.h"
#include "../rule.h"

#define BM_MAX_LAYERS 64
#define BM_MAX_MAGNITUDE_DIGITS 16
/* In levels. Up to these temperatures, the variate exceeds the two bounds above with a probability
 * below 2^-32. */
#define BM_MAX_GIBBS_TEMPERATURE 2.5
#define BM_MAX_METROPOLIS_TEMPERATURE 2900.0
#define BM_MAX_DENSE_DIGITS 8
/* 1 - BM_METROPOLIS_LAZINESS is 2^-BM_LAZINESS_DIGITS. */
#define BM_LAZINESS_DIGITS 5

typedef struct {
    /* The dense part has the probability numerator / 2^digits. The first layer of Metropolis also
     * draws the lazy rejections, from its leading BM_LAZINESS_DIGITS words. */
    int digits, numerator;
    bool are_events_clearing;
    /* The Poisson distribution of the number of events in a chunk. */
    int mode;
    double mean, mode_probability, mode_cdf, zero_probability;
    /* That this layer and all later ones are zero throughout a chunk, or 0 if any is dense. */
    double empty_tail_probability;
} bm_noise_layer;

typedef struct {
    bm_rule rule;
    double temperature; /* in steps; 0 has no layers */
    int level_step, residue;
    int level_digits;   /* of the widest level: larger variates need not be told apart */
    size_t chunk_words; /* drawn at a time */
} bm_noise_settings;

typedef struct {
    bm_noise_settings settings;
    int count, magnitude_digits;
    bm_noise_layer layers[BM_MAX_LAYERS];
} bm_noise_layers;

/* Does nothing if `noise`, whose `settings` start zeroed, already has these settings. */
void bm_update_noise_layers(bm_noise_layers *noise, bm_noise_settings settings);

/* Returns a number of events, by a search that starts at the mode. */
static inline int bm_invert_event_cdf(const bm_noise_layer *layer, double uniform) {
    double excess = uniform - layer->mode_cdf;
    double probability = layer->mode_probability;
    int count = layer->mode;
    if (excess < 0) {
        for (; count && (excess += probability) < 0; count--)
            probability *= count / layer->mean;
        return count;
    }
    /* The rounded probabilities may sum to less than the uniform variate. */
    for (; excess >= 0 && probability > 0x1p-60; excess -= probability)
        probability *= layer->mean / ++count;
    return count;
}

#endif
