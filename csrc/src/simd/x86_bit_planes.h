/* The bit plane operations (see vector.h) that AVX2 and AVX-512 have in common. */

typedef __m256i bit_plane;

INLINE bit_plane load_plane(const void *from, int width) {
    return width == 1 ? _mm256_zextsi128_si256(_mm_loadl_epi64(from)) : _mm256_loadu_si256(from);
}

INLINE void store_plane(void *to, bit_plane a, int width) {
    if (width == 1)
        _mm_storel_epi64(to, _mm256_castsi256_si128(a));
    else
        _mm256_storeu_si256(to, a);
}

INLINE bit_plane broadcast_plane(const int64_t *word) { return _mm256_set1_epi64x(*word); }
INLINE bit_plane plane_and(bit_plane a, bit_plane b) { return _mm256_and_si256(a, b); }
INLINE bit_plane plane_and_not(bit_plane a, bit_plane b) { return _mm256_andnot_si256(b, a); }
INLINE bit_plane plane_or(bit_plane a, bit_plane b) { return _mm256_or_si256(a, b); }
INLINE bit_plane plane_xor(bit_plane a, bit_plane b) { return _mm256_xor_si256(a, b); }
INLINE bool is_plane_zero(bit_plane a) { return _mm256_testz_si256(a, a); }

INLINE void transpose_planes(const uint64_t *rows, size_t stride, uint64_t *planes) {
    BM_UNROLL for (size_t k = 0; k < 4; k += 2) {
        const __m128i *row0 = (const __m128i *)(rows + k), *row1 = row0 + stride / 2;
        bit_plane even = _mm256_loadu2_m128i(row0 + stride, row0);
        bit_plane odd = _mm256_loadu2_m128i(row1 + stride, row1);
        store_plane(planes + 4 * k, _mm256_unpacklo_epi64(even, odd), 4);
        store_plane(planes + 4 * k + 4, _mm256_unpackhi_epi64(even, odd), 4);
    }
}
