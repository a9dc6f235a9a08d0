/* Costs are cycles per unit, fitted to bench/bench.c on AVX-512. They only need to rank the
 * kernels. Changing one can change the kernel, and therefore the results for a seed. */
#include "kernel_selection.h"

#include "sliced/batch.h"

#include <math.h>

/* Panels take 4 bytes per ordered pair of units: at most 96 bytes per link at this density. */
#define MIN_PANEL_DENSITY (1.0 / 12)
/* In multiples of the weights' GCD. With larger ones the bit-sliced kernel wins only in batches. */
#define MAX_UNBATCHED_WEIGHT 3.0
/* Relative to the cached kernels, which an anneal needs later anyway. The margin covers the cost of
 * building both tables and of refilling the cache. */
#define MAX_TILED_COST_RATIO 0.85

/* The cost of a unit's weight in the update of its group, beyond that of an ungrouped unit. */
#define GROUPED_UNIT_CYCLES 80.0
/* The cost of one chunk in one column of group_couplings.h. */
#define LOOKUP_CYCLES 2.0

static bool needs_float64_recheck(const bm_model *model, double temperature) {
    return !model->exact && !(model->quantization_error < BM_MAX_INT32_ERROR * temperature);
}

/* `scale` is the number of steps per unit of an int16 weight, or 0 if there is none. */
static bool is_int16_accurate(const bm_model *model, int32_t scale, double temperature) {
    if (model->exact && scale == 1 + (model->form == BM_SPIN))
        return true;
    double relative_step = scale / (model->form == BM_SPIN ? 2.0 : 1.0);
    return scale && model->graph->units > BM_MAX_SMALL_UNITS &&
           relative_step * model->quantization_error < BM_MAX_INT16_ERROR * temperature;
}

/* Estimates the fraction of updates that flip their unit. */
static double predict_flip_rate(const bm_model *model, double temperature) {
    if (!(temperature < 100 * model->rms_activation))
        return 0.5;
    double ratio = 2 * temperature / model->rms_activation;
    return 0.02 + 0.48 * ratio * ratio / (ratio * ratio + 0.3 * ratio + 0.6);
}

typedef struct {
    double units, color_classes, degree, chains;
} problem_size;

static double estimate_gather_cost(const bm_graph *graph, problem_size size, double flips,
                                   double weight_bytes) {
    double cache_lines = (double)graph->panels * weight_bytes * (1 - graph->same_color_fraction);
    double table_bytes = size.units * size.units * weight_bytes;
    /* The first chain to read a row of weights incurs the cache miss. */
    double miss_cost = table_bytes > 14e6 ? 7 : table_bytes > 1e6 ? 2.5 : 0;
    return cache_lines * (1.5 * flips + miss_cost * (flips < 1 ? flips : 1));
}

/* `flips` is the number of flips per unit and sweep, summed over the chains. */
static double estimate_cached_cost(const bm_graph *graph, problem_size size, bm_kernel kernel,
                                   double flips) {
    /* A flip stalls the remaining units of its panel, except those in its colour class. */
    double dependency_rate = 8 * size.color_classes / size.units,
           stall_cost = dependency_rate < 1 ? 40 * dependency_rate : 40;
    double threshold_cost = size.chains * 75 * (double)graph->panels / size.units;
    switch (kernel) {
    case BM_CACHED_ROWS:
        return 1 + threshold_cost + flips * (15 + stall_cost + 1.2 * size.degree);
    case BM_CACHED_PANELS:
    case BM_CACHED_INT16:
        return threshold_cost + flips * (6 + stall_cost * (0.3 + 0.7 / size.chains)) +
               estimate_gather_cost(graph, size, flips, kernel == BM_CACHED_INT16 ? 2 : 4);
    case BM_RANDOM_ROWS:
        return 8 * size.chains + flips * (40 + 1.2 * size.degree);
    default:
        return 8 * size.chains +
               flips * (30 + (size.units > 500 ? 24 : 10) * (double)graph->panels);
    }
}

/* An upper bound: it takes every tile between different colour classes to be dense. Fitted on AVX2,
 * relative to the cached kernels. */
static double estimate_tiled_cost(const bm_graph *graph, problem_size size, bool is_int16) {
    double width = is_int16 ? 2 * BM_LANES32 : BM_LANES32;
    double classes_per_strip = width * size.color_classes / size.units;
    double links_within_strip = width / 2 * (classes_per_strip < 4 ? classes_per_strip / 4 : 1);
    return 85 + 4 * links_within_strip +
           (is_int16 ? 0.5 : 0.95) * size.units * (1 - graph->same_color_fraction);
}

static double estimate_lanes_cost(const bm_graph *graph, problem_size size, bm_kernel kernel) {
    double slices = size.chains <= BM_LANES32 ? 1 : size.chains <= 2 * BM_LANES32 ? 2 : 4;
    switch (kernel) {
    case BM_LANES_INT16:
        return 5 + 11 * slices + (slices > 2 ? 1.25 : 1.1) * size.degree;
    case BM_LANES_INT32:
        /* A link takes 1.7 cycles, but 10 on AVX2, where the cached kernels slow down far less. */
        return 4 + 11 * slices + (slices > 1 ? 2.4 : 1.2) * size.degree;
    case BM_TILES_INT16:
    case BM_TILES_INT32:
        return estimate_tiled_cost(graph, size, kernel == BM_TILES_INT16);
    default:
        return 20 + 14 * slices + (2 + 0.4 * slices) * size.degree;
    }
}

static double scale_to_levels(const bm_model *model, double temperature) {
    return temperature / (model->activation_step * bm_get_level_step(model));
}

/* Per block. The blocks of a batch share the additions, and with pooled noise also the noise.
 * Fitted on AVX2, relative to the lanes int16 kernel. */
static double estimate_sliced_cost(const bm_chains *chains, problem_size size, double temperature) {
    const bm_model *model = chains->model;
    double weight = model->mean_abs_weight * model->weight_gcd / bm_get_level_step(model);
    double addition_cost = 4 + 0.7 * size.degree * weight;
    if (weight > 1) {
        /* On average, a third of the signed binary digits of a weight are nonzero. */
        double entries = 1 + bm_log(model->mean_abs_weight) / 2;
        addition_cost = fmin(addition_cost, 40 + 0.8 * size.degree * entries);
    }
    double levels = scale_to_levels(model, temperature);
    double noise_cost =
        chains->rule == BM_GIBBS ? 2 + 20 * levels : 2.5 + 5.5 * bm_log(1 + 2 * levels);
    return (addition_cost + (300 + 10 * size.color_classes) / size.units) /
               (double)chains->batch_blocks +
           noise_cost * (chains->has_pooled_noise ? 0.1 : 1);
}

/* Corrects the cycles of a sweep for the groups. */
static double estimate_grouped_cycles(const bm_chains *chains, problem_size size,
                                      bm_kernel_choice choice) {
    const bm_groups *groups = chains->groups;
    size_t member_count = (size_t)groups->starts[groups->count];
    double coupling_cycles = LOOKUP_CYCLES * size.units * (double)groups->chunk_count;
    if (choice.kernel != BM_LANES_FLOAT64 && coupling_cycles < choice.cycles)
        choice.cycles = coupling_cycles + GROUPED_UNIT_CYCLES * (size.units - (double)member_count);
    return choice.cycles + GROUPED_UNIT_CYCLES * (double)member_count;
}

/* Returns a bitset of the kernels that are accurate and applicable for this sweep. */
static unsigned find_eligible_kernels(const bm_chains *chains, problem_size size,
                                      double min_temperature, double max_temperature,
                                      bool needs_recheck) {
    const bm_model *model = chains->model;
    unsigned dense = size.degree >= MIN_PANEL_DENSITY * size.units;
    unsigned sliced =
        bm_can_batch_blocks(chains) && min_temperature == max_temperature &&
        scale_to_levels(model, max_temperature) <=
            (chains->rule == BM_GIBBS ? BM_MAX_GIBBS_TEMPERATURE : BM_MAX_METROPOLIS_TEMPERATURE);
    unsigned int16 = model->exact && model->max_abs_activation <= INT16_MAX, int32 = !needs_recheck;
    unsigned int16_panels =
        dense && int32 && is_int16_accurate(model, model->int16_scale, min_temperature);
    /* Tiles cost as much for one chain as for 64. */
    unsigned tiles = dense && int32 && size.chains >= BM_LANES32;
    unsigned int16_tiles = tiles && is_int16_accurate(model, model->tile_scale, min_temperature);
    return sliced << BM_BIT_SLICED | int16 << BM_LANES_INT16 | int32 << BM_LANES_INT32 |
           1u << BM_LANES_FLOAT64 | 1u << BM_CACHED_ROWS | dense << BM_CACHED_PANELS |
           int16_panels << BM_CACHED_INT16 | int16_tiles << BM_TILES_INT16 |
           tiles << BM_TILES_INT32 | 1u << BM_RANDOM_ROWS | dense << BM_RANDOM_PANELS;
}

static bm_kernel_choice select_kernel_with_savings(const bm_chains *chains, size_t block,
                                                   unsigned allowed, double min_temperature,
                                                   double max_temperature,
                                                   double accumulated_savings) {
    const bm_graph *graph = chains->model->graph;
    problem_size size = {.units = (double)(graph->units + !graph->units),
                         .color_classes = (double)graph->color_class_count};
    size.degree = 2 * (double)graph->links / size.units;
    size.chains = chains->count ? bm_get_chain_count(chains, block) : 1;
    double predicted_rate = predict_flip_rate(chains->model, max_temperature);
    double rate =
        predicted_rate * (chains->count ? bm_get_block(chains, block)->flip_rate_correction : 1);
    double flips = size.chains * (rate < 1 ? rate : 1);
    bool needs_recheck = needs_float64_recheck(chains->model, min_temperature);
    unsigned eligible = allowed & find_eligible_kernels(chains, size, min_temperature,
                                                        max_temperature, needs_recheck);
    if (chains->groups)
        eligible &= BM_ROW_KERNELS;
    if (eligible >> chains->preferred_kernel & 1)
        eligible = 1u << chains->preferred_kernel;

    bm_kernel_choice lanes = {.cycles = INFINITY}, tiled = lanes, cached = lanes;
    for (; eligible; eligible &= eligible - 1) {
        bm_kernel kernel = (bm_kernel)bm_count_trailing_zeros(eligible);
        bm_kernel_choice *best = kernel < BM_TILES_INT16   ? &lanes
                                 : kernel < BM_CACHED_ROWS ? &tiled
                                                           : &cached;
        double cost = kernel == BM_BIT_SLICED ? estimate_sliced_cost(chains, size, max_temperature)
                      : best != &cached       ? estimate_lanes_cost(graph, size, kernel)
                                              : estimate_cached_cost(graph, size, kernel, flips);
        if (cost < best->cycles)
            *best = (bm_kernel_choice){.kernel = kernel, .cycles = cost};
    }
    /* The tiles are a second table to build, so they do not run while a cache would be better. */
    if (tiled.cycles < lanes.cycles && tiled.cycles < MAX_TILED_COST_RATIO * cached.cycles)
        lanes = tiled;
    bm_kernel_choice choice = lanes;
    if (cached.cycles < lanes.cycles) {
        /* Filling the cache costs as much as flipping half of the units. Infinite savings record
         * that this cost has been incurred. A single chain does not wait if the fill is cheaper
         * than one sweep, which would also need a second table. */
        accumulated_savings += lanes.cycles - cached.cycles;
        if (isinf(accumulated_savings) ||
            fmax(accumulated_savings, size.chains == 1 ? lanes.cycles : 0) >=
                estimate_cached_cost(graph, size, cached.kernel, size.chains / 2)) {
            choice = cached;
            accumulated_savings = INFINITY;
        }
        choice.accumulated_savings = accumulated_savings;
    }
    choice.cycles = 150 + choice.cycles * size.units;
    if (chains->groups)
        choice.cycles = estimate_grouped_cycles(chains, size, choice);
    choice.predicted_flips = predicted_rate * size.chains * size.units;
    choice.needs_float64_recheck = needs_recheck;
    return choice;
}

bm_kernel_choice bm_select_kernel(const bm_chains *chains, size_t block, unsigned allowed,
                                  double min_temperature, double max_temperature) {
    return select_kernel_with_savings(chains, block, allowed, min_temperature, max_temperature,
                                      bm_get_block(chains, block)->accumulated_savings);
}

bool bm_can_batch_blocks(const bm_chains *chains) {
    const bm_model *model = chains->model;
    return model->exact && model->graph->units && model->graph->links < BM_MAX_LINKS / 4 &&
           !chains->groups && !chains->prior && chains->order == BM_SWEEP_ORDER &&
           (chains->batch_blocks > 1 || model->mean_abs_weight <= MAX_UNBATCHED_WEIGHT ||
            chains->preferred_kernel == BM_BIT_SLICED);
}

const char *bm_get_kernel_name(bm_kernel kernel) {
    static const char *const names[BM_KERNEL_COUNT] = {
        "automatic",     "bit-sliced",   "lanes int16", "lanes int32",
        "lanes float64", "tiles int16",  "tiles int32", "cached rows",
        "cached panels", "cached int16", "random rows", "random panels"};
    return names[kernel];
}

const char *bm_chains_kernel(const bm_chains *chains, double temperature, double *cycles) {
    if (bm_has_random_sites(chains)) {
        *cycles = bm_estimate_random_site_cycles(chains->model->graph) * (double)chains->count;
        return "random sites";
    }
    bm_kernel_choice choice = select_kernel_with_savings(
        chains, 0, bm_get_order_kernels(chains->order), temperature, temperature, INFINITY);
    *cycles = choice.cycles * (double)chains->blocks;
    return bm_get_kernel_name(choice.kernel);
}
