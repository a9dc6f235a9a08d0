/* Template: lists of the nonzero entries of data and of states. */

/* With 16 significant bits, a product with a bfloat16 is exact, so it does not matter whether a
 * backend fuses it with the sum. */
INLINE float truncate_significand(float value) {
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    word &= 0xffffff00;
    memcpy(&value, &word, sizeof word);
    return value;
}

INLINE bm_entry *list_bits(uint64_t bits, size_t first, const float *values, bm_entry *entry) {
    for (; bits; bits &= bits - 1, entry++) {
        entry->index = (uint32_t)first + (uint32_t)bm_count_trailing_zeros(bits);
        entry->value = values ? truncate_significand(values[entry->index]) : 1;
    }
    return entry;
}

/* Returns a bit for each of at most 64 values that is not negligible. */
INLINE uint64_t find_nonzero_values(const float *values, size_t count) {
    /* Smaller values have no effect, but their products could be subnormal, which is slow. */
    const float min_square = 0x1p-80f;
    uint64_t bits = 0;
    size_t offset = 0;
    for (; offset + 16 <= count; offset += 16) {
        vec value = vec_load(values + offset);
        bits |= (uint64_t)vec_lessf(vec_setf(min_square), vec_multiplyf(value, value)) << offset;
    }
    for (; offset < count; offset++)
        bits |= (uint64_t)(min_square < values[offset] * values[offset]) << offset;
    return bits;
}

/* These two write vector k, after those before it. */
INLINE void list_values(const float *values, size_t length, bm_sparse *sparse, size_t k) {
    bm_entry *entry = sparse->entries + sparse->starts[k];
    for (size_t first = 0; first < length; first += 64) {
        uint64_t bits = find_nonzero_values(values + first, bm_min(64, length - first));
        entry = list_bits(bits, first, values, entry);
    }
    sparse->starts[k + 1] = (size_t)(entry - sparse->entries);
}

INLINE void list_states(const bm_layer *layer, size_t chain, bm_sparse *sparse, size_t k) {
    const uint16_t *states = layer->states + chain * layer->padded / 16;
    bm_entry *entry = sparse->entries + sparse->starts[k];
    for (size_t first = 0; first < layer->units; first += 64) {
        uint64_t bits = 0;
        for (int part = 0; part < 4; part++)
            bits |= (uint64_t)*states++ << 16 * part;
        if (layer->units - first < 64)
            bits &= (UINT64_C(1) << (layer->units - first)) - 1;
        entry = list_bits(bits, first, NULL, entry);
    }
    sparse->starts[k + 1] = (size_t)(entry - sparse->entries);
}

/* Sorts the entries of the chunk by visible unit, and adds them to the gradient of its bias. */
INLINE void list_columns(bm_trainer *trainer) {
    const bm_chunk chunk = trainer->chunk;
    const size_t *starts = trainer->rows.starts, units = trainer->visible.units;
    const bm_entry *entries = trainer->rows.entries;
    bm_entry *sorted = trainer->columns.entries;
    float *gradient = trainer->visible.gradient;
    /* Each start is first stored one index later; filling its column advances it to the next start.
     */
    size_t *next = trainer->columns.starts + 1;
    memset(next, 0, (units + 1) * sizeof *next);
    for (size_t k = 0, end = starts[chunk.rows + chunk.chains]; k < end; k++)
        next[entries[k].index + 1]++;
    for (size_t unit = 1; unit < units; unit++)
        next[unit] += next[unit - 1];
    for (size_t row = 0; row < chunk.rows + chunk.chains; row++) {
        float weight = row < chunk.rows ? 1 : chunk.weight;
        for (size_t k = starts[row], end = starts[row + 1]; k < end; k++) {
            uint32_t unit = entries[k].index;
            float value = weight * entries[k].value;
            sorted[next[unit]++] = (bm_entry){(uint32_t)row, value};
            gradient[unit] += value;
        }
    }
}

/* Lists the chunk's `rows` of data and its chains, by row and by visible unit. */
INLINE void list_real_chunk(bm_trainer *trainer, const float *rows) {
    const bm_chunk chunk = trainer->chunk;
    const size_t units = trainer->visible.units;
    for (size_t k = 0; k < chunk.rows; k++)
        list_values(rows + k * units, units, &trainer->rows, k);
    for (size_t k = 0; k < chunk.chains; k++)
        list_states(&trainer->visible, k, &trainer->rows, chunk.rows + k);
    list_columns(trainer);
}

/* Transposes eight units, from `unit` on, of `count` states, from `first` on, into `masks`. */
INLINE void transpose_states(const bm_layer *layer, size_t unit, size_t first, size_t count,
                             uint64_t masks[8][MAX_CHUNK_ROWS / 64]) {
    uint8_t bytes[MAX_CHUNK_ROWS] = {0};
    const uint16_t *states = layer->states + (first * layer->padded + unit) / 16;
    for (size_t k = 0, stride = layer->padded / 16; k < count; k++)
        bytes[k] = (uint8_t)(states[k * stride] >> unit % 16);
    for (int word = 0; word < MAX_CHUNK_ROWS / 64; word++) {
        vec shifted = vec_load(bytes + 64 * word);
        for (int bit = 7; bit >= 0; bit--, shifted = vec_add8(shifted, shifted))
            masks[bit][word] = vec_less8(shifted, vec_zero());
    }
}

/* `list_real_chunk` for binary rows and as many chains. Transposing bits is faster than sorting. */
INLINE void list_binary_chunk(bm_trainer *trainer, const float *rows) {
    bm_layer *visible = &trainer->visible;
    const size_t count = trainer->chunk.rows, units = visible->units;
    for (size_t k = 0; k < count; k++, rows += units) {
        uint16_t *states = visible->states + (count + k) * visible->padded / 16;
        for (size_t first = 0; first < units; first += 16)
            states[first / 16] =
                (uint16_t)find_nonzero_values(rows + first, bm_min(16, units - first));
    }
    for (size_t k = 0; k < 2 * count; k++)
        list_states(visible, k < count ? k + count : k - count, &trainer->rows, k);
    bm_entry *entry = trainer->columns.entries;
    for (size_t first = 0; first < units; first += 8) {
        uint64_t masks[2][8][MAX_CHUNK_ROWS / 64];
        transpose_states(visible, first, count, count, masks[0]);
        transpose_states(visible, first, 0, count, masks[1]);
        for (size_t unit = first; unit < bm_min(first + 8, units); unit++) {
            for (size_t phase = 0; phase < 2; phase++) {
                const bm_entry *start = entry;
                for (size_t word = 0; word < MAX_CHUNK_ROWS / 64; word++)
                    entry = list_bits(masks[phase][unit - first][word], phase * count + 64 * word,
                                      NULL, entry);
                visible->gradient[unit] += (float)(phase ? start - entry : entry - start);
            }
            trainer->columns.starts[unit + 1] = (size_t)(entry - trainer->columns.entries);
        }
    }
}
