#include "noise_layers.h"

/* Layers end where the variate's tail falls below this. */
#define MIN_TAIL_PROBABILITY 0x1p-32
/* The probability whose events cost as much as one random word, and as a dense part's other work.
 * Measured on AVX2. */
#define WORD_COST 0.005
#define DENSE_COST 0.004

/* -ln(1 - p) for p below 0.1, with a small relative error even for tiny p. */
static double compute_event_rate(double probability) {
    double ratio = probability / (2 - probability), square = ratio * ratio;
    return 2 * ratio * (1 + square * (1.0 / 3 + square * (1.0 / 5 + square * (1.0 / 7))));
}

static void set_event_probability(bm_noise_layer *layer, double probability, size_t lane_count) {
    double mean = layer->mean = compute_event_rate(probability) * (double)lane_count;
    /* Most layers are nearly empty, and a small machine spends much of its sweep here. */
    double term =
        mean < 1e-4 ? 1 - mean * (1 - mean * (0.5 - mean * (1.0 / 6))) : bm_exp_negative(mean);
    double cdf = layer->zero_probability = term;
    layer->mode = (int)mean;
    for (int count = 1; count <= layer->mode; count++)
        cdf += term *= mean / count;
    layer->mode_probability = term;
    layer->mode_cdf = cdf;
}

/* The fraction of the dense part's zeros, or of its ones, that events must invert. */
static double compute_event_probability(double probability, double dense) {
    return dense > probability ? 1 - probability / dense : (probability - dense) / (1 - dense);
}

/* Returns the probability of the cheapest dense part. */
static double choose_dense_part(bm_noise_layer *layer, double probability, bool is_lazy) {
    double min_cost = is_lazy ? 1 : probability, best_dense = 0;
    layer->digits = layer->numerator = 0;
    int digits = is_lazy ? BM_LAZINESS_DIGITS : 1;
    for (double step = is_lazy ? 1 - BM_METROPOLIS_LAZINESS : 0.5;
         digits <= BM_MAX_DENSE_DIGITS && DENSE_COST + digits * WORD_COST < min_cost;
         digits++, step /= 2) {
        /* This rounds up where that needs fewer events. */
        int numerator = (int)(probability * ((1 << digits) + 1));
        double cost = DENSE_COST + digits * WORD_COST +
                      compute_event_probability(probability, numerator * step);
        if (cost < min_cost) {
            min_cost = cost, best_dense = numerator * step;
            layer->digits = digits, layer->numerator = numerator;
        }
    }
    return best_dense;
}

/* `probability` is at most 2/3. In the first layer of Metropolis it is conditional on no lazy
 * rejection, and the dense part is 1 only where there is none. */
static void append_layer(bm_noise_layers *noise, double probability) {
    bool is_lazy = noise->settings.rule == BM_METROPOLIS && !noise->count;
    bm_noise_layer *layer = &noise->layers[noise->count++];
    double dense = is_lazy ? choose_dense_part(layer, probability * BM_METROPOLIS_LAZINESS, true) /
                                 BM_METROPOLIS_LAZINESS
                           : choose_dense_part(layer, probability, false);
    layer->are_events_clearing = dense > probability;
    set_event_probability(layer,
                          dense > 0 ? compute_event_probability(probability, dense) : probability,
                          BM_BLOCK * noise->settings.chunk_words);
}

static void append_metropolis_layers(bm_noise_layers *noise, double step_factor) {
    bm_noise_settings settings = noise->settings;
    if (settings.residue)
        append_layer(noise, step_factor / (1 + step_factor));
    double odds = settings.level_step == 2 ? step_factor * step_factor : step_factor;
    for (; odds >= MIN_TAIL_PROBABILITY || !noise->count; odds *= odds) {
        /* Beyond every level, one layer stands for all higher digits. */
        bool is_last = ++noise->magnitude_digits >= settings.level_digits && odds <= 0.5;
        append_layer(noise, is_last ? odds : odds / (1 + odds));
        if (is_last)
            break;
    }
}

/* P(M >= m) is twice the probability of a flip that costs `level_step * m - residue` steps. */
static void append_gibbs_layers(bm_noise_layers *noise, double step_factor) {
    bm_noise_settings settings = noise->settings;
    double level_factor = settings.level_step == 2 ? step_factor * step_factor : step_factor;
    double factor = settings.residue ? step_factor : level_factor;
    for (double tail = 2 * factor / (1 + factor); tail >= MIN_TAIL_PROBABILITY;) {
        bool is_last = (noise->count + 1) >> (settings.level_digits - 1) && tail <= 0.5;
        factor *= level_factor;
        double next_tail = is_last ? 0 : 2 * factor / (1 + factor);
        append_layer(noise, (tail - next_tail) / (1 - next_tail));
        noise->magnitude_digits += noise->count >> noise->magnitude_digits;
        tail = next_tail;
    }
}

void bm_update_noise_layers(bm_noise_layers *noise, bm_noise_settings settings) {
    /* The other settings are constant during a call. */
    if (settings.temperature == noise->settings.temperature &&
        settings.chunk_words == noise->settings.chunk_words)
        return;
    noise->settings = settings;
    noise->count = noise->magnitude_digits = 0;
    if (settings.temperature == 0)
        return;
    double step_factor = bm_exp_negative(1 / settings.temperature);
    if (settings.rule == BM_GIBBS)
        append_gibbs_layers(noise, step_factor);
    else
        append_metropolis_layers(noise, step_factor);
    double probability = 1;
    for (int index = noise->count - 1; index >= 0; index--) {
        bm_noise_layer *layer = &noise->layers[index];
        probability *= layer->digits ? 0 : layer->zero_probability;
        layer->empty_tail_probability = probability;
    }
}
