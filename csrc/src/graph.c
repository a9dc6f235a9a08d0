/* Builds graphs: canonical links, the sweep order and the CSR adjacency. */
#include "graph.h"

#include "group_layout.h"

/* Loop iterations between the prefetch of a random address and its use. */
#define PREFETCH_DISTANCE 16

/* Polls once per 4096 iterations, charging each as a cache miss of 50 cycles. */
static bool should_stop_at(bm_poll_state *poll_state, size_t iteration) {
    return iteration % 4096 == 4095 && bm_should_stop(poll_state, 4096 * 50.0);
}

static int32_t *allocate_indices(size_t count) { return bm_allocate(count, sizeof(int32_t)); }

/* Stable counting sort of `items` (NULL: 0, 1, 2, ...) by `keys[item]`, which is below `range`. */
static bm_status sort_by_key(size_t count, const int32_t *items, const int32_t *keys, size_t range,
                             bm_poll_state *poll_state, int32_t *sorted) {
    int32_t *next = allocate_indices(range + 1);
    if (!next)
        return BM_ERROR_MEMORY;
    for (size_t k = 0; k < count; k++)
        next[keys[k] + 1]++;
    for (size_t key = 0; key < range; key++)
        next[key + 1] += next[key];
    for (size_t k = 0; k < count && !should_stop_at(poll_state, k); k++) {
        if (items && k + 2 * PREFETCH_DISTANCE < count) {
            BM_PREFETCH(&keys[items[k + 2 * PREFETCH_DISTANCE]]);
            BM_PREFETCH(&next[keys[items[k + PREFETCH_DISTANCE]]]);
        }
        int32_t item = items ? items[k] : (int32_t)k;
        sorted[next[keys[item]]++] = item;
    }
    bm_free(next);
    return poll_state->stopped ? BM_INTERRUPTED : BM_OK;
}

/* Radix-sorts the graph's pairs and merges duplicates. */
static bm_status merge_pairs(bm_graph *graph, int32_t *link_of_pair, bm_poll_state *poll_state) {
    size_t pairs = graph->links, links = 0;
    int32_t *low = graph->first, *high = graph->second, *sorted = allocate_indices(pairs);
    graph->first = allocate_indices(pairs);
    graph->second = allocate_indices(pairs);
    bm_status status = sorted && graph->first && graph->second ? BM_OK : BM_ERROR_MEMORY;
    int32_t *by_high = graph->first; /* unused until the merge */
    size_t sorted_count = 1;
    while (sorted_count < pairs && high[sorted_count - 1] <= high[sorted_count])
        sorted_count++;
    if (sorted_count >= pairs) /* e.g. a lower triangle in row-major order */
        by_high = NULL;
    else if (!status)
        status = sort_by_key(pairs, NULL, high, graph->units, poll_state, by_high);
    if (!status)
        status = sort_by_key(pairs, by_high, low, graph->units, poll_state, sorted);
    for (size_t k = 0; !status && k < pairs; k++) {
        if (k + PREFETCH_DISTANCE < pairs) {
            BM_PREFETCH(&low[sorted[k + PREFETCH_DISTANCE]]);
            BM_PREFETCH(&high[sorted[k + PREFETCH_DISTANCE]]);
        }
        int32_t pair = sorted[k];
        if (!links || low[pair] != graph->first[links - 1] ||
            high[pair] != graph->second[links - 1]) {
            graph->first[links] = low[pair];
            graph->second[links++] = high[pair];
        }
        if (link_of_pair)
            link_of_pair[pair] = (int32_t)links - 1;
        if (should_stop_at(poll_state, k))
            status = BM_INTERRUPTED;
    }
    graph->links = links;
    bm_free(low);
    bm_free(high);
    bm_free(sorted);
    return status;
}

static bm_status load_pairs(bm_graph *graph, const int32_t *first, const int32_t *second,
                            int32_t *link_of_pair, bm_poll_state *poll_state) {
    bool is_sorted = true;
    int64_t previous = -1;
    for (size_t k = 0; k < graph->links; k++) {
        int32_t low = first[k] < second[k] ? first[k] : second[k];
        int32_t high = first[k] < second[k] ? second[k] : first[k];
        if (low < 0 || low == high || (size_t)high >= graph->units)
            return BM_ERROR_LINK;
        int64_t key = (int64_t)low << 32 | high;
        is_sorted &= key > previous;
        previous = key;
        graph->first[k] = low;
        graph->second[k] = high;
        if (link_of_pair)
            link_of_pair[k] = (int32_t)k;
        if (should_stop_at(poll_state, k))
            return BM_INTERRUPTED;
    }
    return is_sorted ? BM_OK : merge_pairs(graph, link_of_pair, poll_state);
}

/* Greedy colouring in descending unit order, because the sorted links list each unit's
 * higher-numbered neighbours. Colours are then reversed, so that a complete graph is swept in
 * unit order. */
static void color_greedily(bm_graph *graph, int32_t *forbidden_for, int32_t *color) {
    size_t link = graph->links;
    for (int32_t unit = (int32_t)graph->units - 1; unit >= 0; unit--) {
        for (; link && graph->first[link - 1] == unit; link--)
            forbidden_for[color[graph->second[link - 1]]] = unit + 1;
        while (forbidden_for[color[unit]] == unit + 1)
            color[unit]++;
        if ((size_t)color[unit] >= graph->color_class_count)
            graph->color_class_count = (size_t)color[unit] + 1;
    }
    for (size_t unit = 0; unit < graph->units; unit++)
        color[unit] = (int32_t)graph->color_class_count - 1 - color[unit];
}

static bm_status order_units(bm_graph *graph, int32_t *degree, int32_t *color,
                             bm_poll_state *poll_state) {
    size_t units = graph->units, class_start = 0;
    for (size_t k = 0; k < graph->links; k++) {
        degree[graph->first[k]]++;
        degree[graph->second[k]]++;
    }
    int32_t *scratch = graph->sweep_index;
    color_greedily(graph, scratch, color);
    bm_status status = sort_by_key(units, NULL, degree, units, poll_state, scratch);
    if (status || (status = sort_by_key(units, scratch, color, units, poll_state, graph->order)))
        return status;

    for (size_t sweep_index = 0; sweep_index < units; sweep_index++) {
        int32_t unit = graph->order[sweep_index];
        graph->sweep_index[unit] = (int32_t)sweep_index;
        graph->row_start[sweep_index + 1] = graph->row_start[sweep_index] + degree[unit];
        if ((size_t)degree[unit] > graph->max_degree)
            graph->max_degree = (size_t)degree[unit];
        if (sweep_index + 1 == units || color[graph->order[sweep_index + 1]] != color[unit]) {
            double class_fraction = (double)(sweep_index + 1 - class_start) / (double)units;
            graph->same_color_fraction += class_fraction * class_fraction;
            graph->color_class_ends[sweep_index / BM_PANEL] |= UINT64_C(1)
                                                               << sweep_index % BM_PANEL;
            class_start = sweep_index + 1;
        }
    }
    return BM_OK;
}

static bm_status fill_rows(const bm_graph *graph, int32_t *next, bm_poll_state *poll_state,
                           int32_t *neighbours) {
    const int32_t *sweep_index = graph->sweep_index, *second = graph->second;
    int32_t *links = neighbours + 2 * graph->links + BM_ROW_PADDING;
    memcpy(next, graph->row_start, graph->units * sizeof *next);
    for (size_t k = 0; k < graph->links; k++) {
        if (k + 3 * PREFETCH_DISTANCE < graph->links) {
            BM_PREFETCH(&sweep_index[second[k + 3 * PREFETCH_DISTANCE]]);
            BM_PREFETCH(&next[sweep_index[second[k + 2 * PREFETCH_DISTANCE]]]);
            BM_PREFETCH(&neighbours[next[sweep_index[second[k + PREFETCH_DISTANCE]]]]);
            BM_PREFETCH(&links[next[sweep_index[second[k + PREFETCH_DISTANCE]]]]);
        }
        int32_t a = sweep_index[graph->first[k]], b = sweep_index[second[k]];
        int32_t from_a = next[a]++, from_b = next[b]++;
        neighbours[from_a] = b;
        neighbours[from_b] = a;
        links[from_a] = links[from_b] = (int32_t)k;
        if (should_stop_at(poll_state, k))
            return BM_INTERRUPTED;
    }
    return BM_OK;
}

bm_status bm_graph_prepare_rows(const bm_graph *graph, bm_poll_state *poll_state) {
    if (bm_get_row_neighbours(graph))
        return BM_OK;
    int32_t *rows = allocate_indices(4 * graph->links + BM_ROW_PADDING);
    int32_t *next = allocate_indices(graph->units);
    bm_status status = rows && next ? fill_rows(graph, next, poll_state, rows) : BM_ERROR_MEMORY;
    if (status || !bm_atomic_publish((void **)&graph->rows, rows))
        bm_free(rows);
    bm_free(next);
    return status;
}

bm_status bm_graph_create(size_t units, size_t pairs, const int32_t *first, const int32_t *second,
                          int32_t *link_of_pair, const bm_poll *poll, bm_graph **result) {
    *result = NULL;
    if (units > BM_MAX_UNITS || pairs > BM_MAX_LINKS)
        return BM_ERROR_SIZE;
    bm_graph *graph = bm_allocate(1, sizeof *graph);
    if (!graph)
        return BM_ERROR_MEMORY;
    graph->units = units;
    graph->links = pairs;
    graph->panels = (units + BM_PANEL - 1) / BM_PANEL;
    graph->first = allocate_indices(pairs);
    graph->second = allocate_indices(pairs);
    graph->order = allocate_indices(units);
    graph->sweep_index = allocate_indices(units);
    graph->row_start = allocate_indices(units + 1);
    graph->color_class_ends = bm_allocate(graph->panels, sizeof(uint64_t));
    int32_t *scratch = allocate_indices(2 * units);

    bm_poll_state poll_state = {.poll = poll};
    bm_status status = BM_ERROR_MEMORY;
    if (graph->first && graph->second && graph->order && graph->sweep_index && graph->row_start &&
        graph->color_class_ends && scratch)
        status = load_pairs(graph, first, second, link_of_pair, &poll_state);
    if (!status)
        status = order_units(graph, scratch, scratch + units, &poll_state);
    bm_free(scratch);
    if (status)
        bm_graph_destroy(graph);
    else
        *result = graph;
    return status;
}

void bm_graph_destroy(bm_graph *graph) {
    if (!graph)
        return;
    bm_free(graph->first);
    bm_free(graph->second);
    bm_free(graph->order);
    bm_free(graph->sweep_index);
    bm_free(graph->row_start);
    bm_free(graph->rows);
    bm_group_layout_destroy(graph->group_layouts);
    bm_free(graph->color_class_ends);
    bm_free(graph);
}

bool bm_graph_equal(const bm_graph *a, const bm_graph *b) {
    size_t bytes = a->links * sizeof(int32_t);
    return a == b || (a->units == b->units && a->links == b->links &&
                      !memcmp(a->first, b->first, bytes) && !memcmp(a->second, b->second, bytes));
}

size_t bm_graph_units(const bm_graph *graph) { return graph->units; }
size_t bm_graph_links(const bm_graph *graph) { return graph->links; }
const int32_t *bm_graph_first(const bm_graph *graph) { return graph->first; }
const int32_t *bm_graph_second(const bm_graph *graph) { return graph->second; }
const int32_t *bm_graph_order(const bm_graph *graph) { return graph->order; }
