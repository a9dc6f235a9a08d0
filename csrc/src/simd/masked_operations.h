/* Masked operations for backends without mask registers, built on their expand_mask functions. */

INLINE subvec subvec_add8_where(subvec a, uint64_t bits, subvec b) {
    return subvec_add8(a, subvec_and(expand_mask8(bits), b));
}
INLINE subvec subvec_add16_where(subvec a, uint64_t bits, subvec b) {
    return subvec_add16(a, subvec_and(expand_mask16(bits), b));
}
INLINE subvec subvec_add32_where(subvec a, uint64_t bits, subvec b) {
    return subvec_add32(a, subvec_and(expand_mask32(bits), b));
}
INLINE subvec subvec_addd_where(subvec a, uint64_t bits, subvec b) {
    return subvec_addd(a, subvec_and(expand_mask64(bits), b));
}
INLINE subvec subvec_xor32_where(subvec a, uint64_t bits, subvec b) {
    return subvec_xor(a, subvec_and(expand_mask32(bits), b));
}
