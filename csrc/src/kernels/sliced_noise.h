/* Draws the layers of sliced/noise_layers.h as bit planes, for a chunk of units at a time. Each
 * block draws from its own generators, so its noise does not depend on the rest of its batch. */
#include "../simd/sfc64.h"
#include "../sliced/batch.h"

/* Inlined on every backend, since the loops depend on compile-time constants. */
#define SPECIALISED static BM_ALWAYS_INLINE VECTOR_TARGET

#define VEC_WORDS 8
#define SUBVEC_WORDS (VEC_WORDS / SUBVEC_COUNT)

/* The noise of the units of one residue during a sweep. */
typedef struct {
    sfc_generator generators[BM_BATCH_BLOCKS];
    /* By block: a uniform variate for the next layer's event count, or EMPTY_TAIL. */
    double uniforms[BM_BATCH_BLOCKS];
    uint64_t (*rows)[BM_ROW_WORDS];
    const bm_noise_layers *const *layers; /* by block */
    size_t block_count, width;            /* the blocks that draw noise, and a row's interleaving */
    size_t words, needed_words;           /* per block; the last chunk may need only a part */
    int layer_count;
    unsigned nonzero_rows; /* a bitset; the other rows that the kernel reads are zero */
    int magnitude_digits;  /* up to the last nonzero row */
    size_t offset, stride; /* in bytes: of the next unit in each row, and between units */
    size_t remaining_units, later_units; /* of this chunk, and of those after it */
} noise_chunk;

#define EMPTY_TAIL (-1.0)

typedef uint64_t block_rows[BM_BATCH_BLOCKS][BM_MAX_CHUNK_WORDS];

INLINE void fill_words(uint64_t *words, size_t count, int32_t value) {
    for (size_t k = 0; k < count; k += VEC_WORDS)
        vec_store(words + k, vec_set32(value));
}

INLINE void fill_row(noise_chunk *chunk, int row, int32_t value) {
    fill_words(chunk->rows[row], chunk->words * chunk->width, value);
}

INLINE void clear_row(noise_chunk *chunk, int row) {
    if (chunk->nonzero_rows >> row & 1)
        fill_row(chunk, row, 0);
    chunk->nonzero_rows &= ~(1u << row);
}

/* Compares a uniform variate with the dyadic probability, from the last digit to the first. The
 * streams of one subvector run at a time, so that their state stays in registers. */
SPECIALISED void draw_dense_words(const bm_noise_layer *layer, sfc_generator *source, size_t count,
                                  bool is_lazy, uint64_t *words, uint64_t *enabled_words) {
    int numerator = layer->numerator, lazy_digits = is_lazy ? BM_LAZINESS_DIGITS : 0;
    int trailing_digits = layer->digits - lazy_digits;
    int max_trailing_digits = BM_MAX_DENSE_DIGITS - lazy_digits;
    for (size_t p = 0; p < SUBVEC_COUNT; p++) {
        sfc_streams generator = source->subvecs[p];
        for (size_t k = p * SUBVEC_WORDS; k < count; k += VEC_WORDS) {
            subvec less = subvec_set32(0), enabled = less;
            BM_UNROLL for (int d = 0; d < max_trailing_digits; d++) {
                if (d == trailing_digits)
                    break;
                subvec bits = draw_sfc_bits(&generator);
                less = numerator >> d & 1 ? subvec_or(less, bits) : subvec_and(less, bits);
            }
            BM_UNROLL for (int d = 0; d < lazy_digits; d++) {
                subvec bits = draw_sfc_bits(&generator);
                less = numerator >> trailing_digits >> d & 1 ? subvec_or(less, bits)
                                                             : subvec_and(less, bits);
                enabled = subvec_or(enabled, bits);
            }
            subvec_store(words + k, less);
            if (is_lazy)
                subvec_store(enabled_words + k, enabled);
        }
        source->subvecs[p] = generator;
    }
}

INLINE void interleave_rows(block_rows rows, size_t count, uint64_t *planes) {
    for (size_t k = 0; k < count; k += BM_BATCH_BLOCKS)
        transpose_planes(rows[0] + k, BM_MAX_CHUNK_WORDS, planes + BM_BATCH_BLOCKS * k);
}

/* Overwrites `row`, and BM_ENABLED_ROW if `is_lazy`. A block without a layer gets zeros. */
static BM_NOINLINE VECTOR_TARGET void
draw_dense_row(noise_chunk *chunk, const bm_noise_layer *const *layers, int row, bool is_lazy) {
    _Alignas(BM_CACHE_LINE) block_rows values, enabled;
    bool is_interleaved = chunk->width > 1;
    size_t count = chunk->needed_words;
    for (size_t b = 0; b < chunk->width; b++) {
        uint64_t *words = is_interleaved ? values[b] : chunk->rows[row];
        uint64_t *enabled_words = is_interleaved ? enabled[b] : chunk->rows[BM_ENABLED_ROW];
        if (!layers[b] || !layers[b]->digits) {
            fill_words(words, count, 0);
            fill_words(enabled_words, is_lazy ? count : 0, 0);
        } else if (is_lazy) {
            draw_dense_words(layers[b], &chunk->generators[b], count, true, words, enabled_words);
        } else {
            draw_dense_words(layers[b], &chunk->generators[b], count, false, words, NULL);
        }
    }
    if (is_interleaved)
        interleave_rows(values, count, chunk->rows[row]);
    if (is_interleaved && is_lazy)
        interleave_rows(enabled, count, chunk->rows[BM_ENABLED_ROW]);
    chunk->nonzero_rows |= 1u << row;
}

/* Sets or clears `count` uniformly random bits of one block. Of an event's 16 random bits, the high
 * ones select the word and the low ones the bit. */
SPECIALISED void scatter_events(noise_chunk *chunk, size_t block, int row, int count, size_t width,
                                bool is_clearing) {
    enum { VEC_EVENTS = BM_CACHE_LINE / sizeof(uint16_t), MAX_EVENTS = 4 * VEC_EVENTS };
    _Alignas(BM_CACHE_LINE) uint16_t events[MAX_EVENTS];
    size_t entry_mask = (chunk->words - 1) * BM_ENTRY_SCALE;
    size_t entry_bytes = width * sizeof(uint64_t) / BM_ENTRY_SCALE;
    char *words = (char *)(chunk->rows[row] + block);
    for (; count > 0; count -= MAX_EVENTS) {
        size_t end = bm_min((size_t)count, MAX_EVENTS);
        sfc_generator generator = chunk->generators[block];
        for (size_t k = 0; k < end; k += VEC_EVENTS)
            BM_UNROLL for (size_t p = 0; p < SUBVEC_COUNT; p++) subvec_store(
                events + k + p * VEC_EVENTS / SUBVEC_COUNT, draw_sfc_bits(&generator.subvecs[p]));
        chunk->generators[block] = generator;
        for (size_t k = 0; k < end; k++) {
            size_t event = events[k];
            uint64_t *word = (uint64_t *)(words + (event >> 6 & entry_mask) * entry_bytes);
            uint64_t bit = UINT64_C(1) << (event & 63);
            *word = is_clearing ? *word & ~bit : *word | bit;
        }
    }
}

SPECIALISED void scatter_row_events(noise_chunk *chunk, size_t block, int row, int count,
                                    bool is_clearing) {
    if (chunk->width == 1)
        scatter_events(chunk, block, row, count, 1, is_clearing);
    else
        scatter_events(chunk, block, row, count, BM_BATCH_BLOCKS, is_clearing);
    chunk->nonzero_rows |= 1u << row;
}

/* Given a count of 0, the rescaled variate is uniform again. So one comparison decides whether all
 * remaining layers are empty, as they mostly are. */
INLINE int draw_event_count(const bm_noise_layer *layer, bm_block *block, double *uniform) {
    if (*uniform < layer->empty_tail_probability) {
        *uniform = EMPTY_TAIL;
        return 0;
    }
    int count = bm_invert_event_cdf(layer, *uniform);
    *uniform = count || layer->mode ? bm_draw_uniform(&block->auxiliary_generator)
                                    : *uniform / layer->zero_probability;
    return count;
}

/* Returns false if this layer and all later ones are zero. */
static BM_NOINLINE VECTOR_TARGET bool draw_layer(noise_chunk *chunk, const bm_batch *batch,
                                                 int index, int row, bool is_lazy) {
    const bm_noise_layer *layers[BM_BATCH_BLOCKS] = {NULL};
    int event_counts[BM_BATCH_BLOCKS] = {0};
    bool is_dense = false, has_tail = false;
    for (size_t b = 0; b < chunk->block_count; b++) {
        if (index >= chunk->layers[b]->count || chunk->uniforms[b] == EMPTY_TAIL)
            continue;
        layers[b] = &chunk->layers[b]->layers[index];
        event_counts[b] = draw_event_count(layers[b], batch->blocks[b], &chunk->uniforms[b]);
        is_dense |= layers[b]->digits != 0;
        has_tail |= chunk->uniforms[b] != EMPTY_TAIL;
    }
    if (is_dense)
        draw_dense_row(chunk, layers, row, is_lazy);
    else
        clear_row(chunk, row);
    for (size_t b = 0; b < chunk->block_count; b++) {
        if (event_counts[b] && layers[b]->are_events_clearing)
            scatter_row_events(chunk, b, row, event_counts[b], true);
        else if (event_counts[b])
            scatter_row_events(chunk, b, row, event_counts[b], false);
    }
    return has_tail;
}

/* Sets the magnitude to `value` where BM_LAYER_ROW is 1. It was smaller there. */
INLINE void overwrite_magnitude(noise_chunk *chunk, int value) {
    const uint64_t *layer = chunk->rows[BM_LAYER_ROW];
    size_t count = chunk->needed_words * chunk->width;
    for (int digit = 0; value >> digit; digit++) {
        uint64_t *words = chunk->rows[BM_MAGNITUDE_ROW + digit];
        vec cleared = vec_set32(value >> digit & 1 ? 0 : -1);
        for (size_t k = 0; k < count; k += VEC_WORDS) {
            vec mask = vec_load(layer + k);
            vec_store(words + k,
                      vec_xor(vec_or(vec_load(words + k), mask), vec_and(mask, cleared)));
        }
        chunk->nonzero_rows |= 1u << (BM_MAGNITUDE_ROW + digit);
    }
}

INLINE void draw_gibbs_rows(noise_chunk *chunk, const bm_batch *batch) {
    static const bm_noise_layer sign = {.digits = 1, .numerator = 1};
    const bm_noise_layer *layers[BM_BATCH_BLOCKS] = {NULL};
    for (size_t b = 0; b < chunk->block_count; b++)
        layers[b] = &sign;
    draw_dense_row(chunk, layers, BM_SIGN_ROW, false);
    for (int digit = 1; digit < chunk->magnitude_digits; digit++)
        clear_row(chunk, BM_MAGNITUDE_ROW + digit);
    /* The first layer is the magnitude's lowest digit until another overwrites it. */
    draw_layer(chunk, batch, 0, BM_MAGNITUDE_ROW, false);
    for (int index = 1; draw_layer(chunk, batch, index, BM_LAYER_ROW, false); index++)
        if (chunk->nonzero_rows >> BM_LAYER_ROW & 1)
            overwrite_magnitude(chunk, index + 1);
}

static BM_NOINLINE VECTOR_TARGET void draw_chunk(noise_chunk *chunk, const bm_batch *batch) {
    bm_noise_settings settings = chunk->layers[0]->settings;
    size_t capacity = batch->is_pooled
                          ? sizeof(uint64_t) * (chunk->words - (size_t)batch->width) + 1
                          : chunk->words;
    chunk->offset = 0;
    chunk->remaining_units = bm_min(capacity, chunk->later_units);
    chunk->later_units -= chunk->remaining_units;
    chunk->needed_words =
        batch->is_pooled ? chunk->words : bm_round_up(chunk->remaining_units, VEC_WORDS);
    if (settings.temperature == 0)
        return;
    for (size_t b = 0; b < chunk->block_count; b++)
        chunk->uniforms[b] = bm_draw_uniform(&batch->blocks[b]->auxiliary_generator);
    if (settings.rule == BM_GIBBS)
        draw_gibbs_rows(chunk, batch);
    for (int index = 0; settings.rule == BM_METROPOLIS && index < chunk->layer_count; index++)
        draw_layer(chunk, batch, index, BM_MAGNITUDE_ROW - settings.residue + index, !index);
    for (chunk->magnitude_digits = 0;
         chunk->nonzero_rows >> BM_MAGNITUDE_ROW >> chunk->magnitude_digits;)
        chunk->magnitude_digits++;
}

/* Fills the rows that are constant during a sweep. At T = 0 the variate is -1 everywhere. */
INLINE void init_chunk(noise_chunk *chunk, const bm_batch *batch, int residue) {
    bm_noise_settings settings = batch->noise[residue][0]->settings;
    chunk->rows = batch->noise_rows[residue];
    chunk->layers = batch->noise[residue];
    chunk->block_count = batch->is_pooled ? 1 : batch->block_count;
    chunk->words = settings.chunk_words;
    chunk->width = batch->is_pooled ? 1 : (size_t)batch->width;
    chunk->stride = batch->is_pooled ? 1 : (size_t)batch->width * sizeof(uint64_t);
    chunk->remaining_units = 0;
    chunk->later_units = batch->program->residue_counts[residue];
    chunk->layer_count = chunk->magnitude_digits = 0;
    chunk->nonzero_rows = 1u << BM_LAYER_ROW;
    for (size_t b = 0; b < chunk->block_count; b++) {
        const bm_noise_layers *layers = chunk->layers[b];
        chunk->layer_count =
            layers->count > chunk->layer_count ? layers->count : chunk->layer_count;
        seed_sfc(&chunk->generators[b], &batch->blocks[b]->generator);
    }
    fill_row(chunk, BM_SIGN_ROW, settings.temperature > 0 ? 0 : -1);
    fill_row(chunk, BM_ENABLED_ROW, -1);
    for (int row = BM_MAGNITUDE_ROW - residue;
         row < BM_MAGNITUDE_ROW + batch->magnitude_digits[residue]; row++)
        fill_row(chunk, row, 0);
}
