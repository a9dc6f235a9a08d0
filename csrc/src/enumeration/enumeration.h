/* Exact sums over the states of 0/1 units, at temperature 1.
 *
 * The free units of each row form connected components under the nonzero weights. In each, an
 * independent set is marginalised analytically and the other units are enumerated. A component
 * whose cost exceeds `max_cost` is left for the caller to sample. */
#ifndef BM_ENUMERATION_H
#define BM_ENUMERATION_H

#include "boltzmachine.h"

typedef struct {
    const bm_graph *graph;
    /* One for each link. A link of weight zero connects nothing, but gets a covariance. */
    const double *weights;
    size_t row_count;
    /* rows x units: the activation of each free unit while all free units are off. */
    const double *fields;
    /* rows x units: nonzero for a free unit. Cleared for the units of each summed component. */
    uint8_t *pending;
    /* The limit on a component's cost, 2^enumerated * (marginalised + 4), in steps of under 1 ns.
     * It drops sharply once a row has spent this much. With 0 nothing is summed. */
    double max_cost;
    bm_backend backend; /* one that this processor can run; all give the same bits */
    size_t sample_count;
    uint64_t seed;

    /* Results, each over the components that were summed. All but log_z may be NULL. */
    double *log_z;          /* rows; added to. The state with all free units off has mass 1. */
    double *means;          /* rows x units; set for the summed units */
    double *covariances;    /* links; added to by every row. Needs `means`. */
    double *energy_moments; /* rows x 2, mean and variance; added to */
    int8_t *samples;        /* rows x sample_count x units, independent; set for the summed units */
    int32_t *components;    /* rows x units: the lowest unit of a free unit's component, else -1 */

    /* For bm_enumerate_with_groups: each unit's one-hot group, below the unit count, or -1. */
    const int32_t *group_indices;
} bm_enumeration;

/* After any status but BM_OK the results are incomplete. */
bm_status bm_enumerate(const bm_enumeration *job, const bm_poll *poll);
/* The same over the states in which exactly one of the free units of each group is on. A group is
 * connected. For each combination of the enumerated groups, a component with one costs about
 * 2 * marginalised, or 16 * units with energy moments or very large weights. */
bm_status bm_enumerate_with_groups(const bm_enumeration *job, const bm_poll *poll);

#endif
