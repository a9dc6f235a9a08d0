#include "rule.h"

#include <string.h>

/* Range reduction to 2^-halvings * exp(r), then a Taylor series of degree 11. Estrin's scheme has a
 * third of the latency of Horner's. */
double bm_exp_negative(double x) {
    const double ln2 = 0.6931471805599453;
    if (!(x < 700))
        return 0;
    int halvings = (int)(x * (1 / ln2) + 0.5);
    double r = halvings * ln2 - x, r2 = r * r, r4 = r2 * r2, power_of_two;
    double low = 1 + r + r2 * (1.0 / 2 + r * (1.0 / 6));
    double middle = 1.0 / 24 + r * (1.0 / 120) + r2 * (1.0 / 720 + r * (1.0 / 5040));
    double high = 1.0 / 40320 + r * (1.0 / 362880) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800));
    double series = low + r4 * (middle + r4 * high);
    uint64_t exponent = (uint64_t)(1023 - halvings) << 52;
    memcpy(&power_of_two, &exponent, sizeof power_of_two);
    return series * power_of_two;
}

/* Range reduction to 2^exponent * m with m near 1, then the series of ln(m) = 2 atanh(ratio). The
 * absolute error is below 1e-12. */
double bm_log(double x) {
    const uint64_t inverse_sqrt2_bits = UINT64_C(0x3fe6a09e667f3bcd);
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int exponent = (int)((bits + (UINT64_C(1024) << 52) - inverse_sqrt2_bits) >> 52) - 1024;
    bits -= (uint64_t)exponent << 52;
    memcpy(&x, &bits, sizeof x);
    static const double coefficients[] = {2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7,
                                          2.0 / 5,  2.0 / 3,  2};
    double ratio = (x - 1) / (x + 1), series = 0;
    for (size_t k = 0; k < sizeof coefficients / sizeof(double); k++)
        series = series * (ratio * ratio) + coefficients[k];
    return exponent * 0.6931471805599453 + ratio * series;
}
