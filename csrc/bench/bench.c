/* Measures nanoseconds per update, by backend, kernel and family of machine.
 *
 *     bench [--json] [--backend NAME] [--family WORD] [--kernel WORD] [--chains N] [--gibbs]
 *           [--pooled] [--temperature FRACTION]
 *
 * A run anneals linearly from 0.6 to 0.06 times the root-mean-square field. `--temperature`
 * holds it at that fraction of the field instead. */
#include "../tests/families.h"

#include <time.h>

static const family families[] = {
    {"torus-signs", TORUS, SIGNS, 2500, 4, BM_SPIN, false},
    {"sparse-signs", SPARSE, SIGNS, 800, 48, BM_SPIN, false},
    {"medium-signs", SPARSE, SIGNS, 2000, 20, BM_SPIN, false},
    {"hubs-signs", HUBS, SIGNS, 5000, 8, BM_SPIN, false},
    {"sparse-reals", SPARSE, REALS, 5000, 6, BM_SPIN, false},
    {"sparse-integers", SPARSE, INTEGERS, 2500, 250, BM_BINARY, true},
    {"small-reals", COMPLETE, REALS, 100, 0, BM_SPIN, true},
    {"complete-reals", COMPLETE, REALS, 500, 0, BM_SPIN, false},
    {"large-reals", COMPLETE, REALS, 2000, 0, BM_SPIN, false},
    {"restricted-reals", RESTRICTED, REALS, 1280, 0, BM_BINARY, true}};

enum { MAX_SWEEPS = 4096 };

typedef struct {
    const char *backend, *family, *kernel;
    size_t chains;
    bm_rule rule;
    double relative_temperature;
    bool json, has_pooled_noise;
} options;

static double time_anneal(bm_chains *chains, double start_temperature, double end_temperature,
                          size_t sweeps) {
    static double schedule[MAX_SWEEPS];
    for (size_t k = 0; k < sweeps; k++)
        schedule[k] = start_temperature +
                      (end_temperature - start_temperature) * (double)k / (double)(sweeps - 1);
    bm_run run = {.sweeps = sweeps, .temperatures = schedule, .sweep_stride = 1};
    run_sweeps(chains, start_temperature, 2);
    clock_t start = clock();
    REQUIRE(!bm_chains_run(chains, NULL, &run));
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* The best of five runs of at least 4 ms. */
static double measure_nanoseconds_per_update(bm_chains *chains, double start_temperature,
                                             double end_temperature) {
    size_t sweeps = 8;
    double best;
    while ((best = time_anneal(chains, start_temperature, end_temperature, sweeps)) < 0.004 &&
           sweeps < MAX_SWEEPS)
        sweeps *= 2;
    for (int run = 1; run < 5; run++)
        best = fmin(best, time_anneal(chains, start_temperature, end_temperature, sweeps));
    return 1e9 * best / (double)(sweeps * chains->count * chains->model->graph->units);
}

static void print_row(const options *settings, const family *kind, bm_cpu cpu, int *row_count) {
    machine instance = draw_machine(kind, cpu);
    const char *backend = bm_backend_name(cpu.backend);
    double rms_field = instance.model->rms_activation / 2;
    double start_temperature =
        rms_field * (settings->relative_temperature > 0 ? settings->relative_temperature : 0.6);
    double end_temperature =
        settings->relative_temperature > 0 ? start_temperature : start_temperature / 10;
    if (!settings->json)
        printf("%-9s%-17s", backend, kind->name);
    for (bm_kernel kernel = BM_NO_KERNEL; kernel < BM_KERNEL_COUNT; kernel++) {
        bm_chains *chains = NULL;
        if (!settings->kernel || strstr(bm_get_kernel_name(kernel), settings->kernel))
            chains = create_chains_for_kernel(instance.model, kernel, settings->chains,
                                              settings->rule, start_temperature);
        if (chains)
            bm_chains_set_batching(chains, settings->chains, settings->has_pooled_noise);
        double nanoseconds =
            chains ? measure_nanoseconds_per_update(chains, start_temperature, end_temperature) : 0;
        if (chains && settings->json)
            printf("%s\n  {\"backend\": \"%s\", \"family\": \"%s\", \"kernel\": \"%s\", "
                   "\"chains\": %lu, \"ns_per_update\": %.4g}",
                   (*row_count)++ ? "," : "", backend, kind->name, bm_get_kernel_name(kernel),
                   (unsigned long)settings->chains, nanoseconds);
        else if (chains)
            printf("%14.3f", nanoseconds);
        else if (!settings->json)
            printf("%14s", "-");
        bm_chains_destroy(chains);
    }
    if (!settings->json)
        printf("\n");
    destroy_machine(instance);
}

static options parse_options(int count, char **arguments) {
    options settings = {.chains = BM_BLOCK, .rule = BM_METROPOLIS};
    for (int k = 1; k < count; k++) {
        const char *argument = arguments[k];
        bool has_value = k + 1 < count;
        if (!strcmp(argument, "--json"))
            settings.json = true;
        else if (!strcmp(argument, "--pooled"))
            settings.has_pooled_noise = true;
        else if (!strcmp(argument, "--gibbs"))
            settings.rule = BM_GIBBS;
        else if (has_value && !strcmp(argument, "--backend"))
            settings.backend = arguments[++k];
        else if (has_value && !strcmp(argument, "--family"))
            settings.family = arguments[++k];
        else if (has_value && !strcmp(argument, "--kernel"))
            settings.kernel = arguments[++k];
        else if (has_value && !strcmp(argument, "--chains") && atoi(arguments[k + 1]) > 0)
            settings.chains = (size_t)atoi(arguments[++k]);
        else if (has_value && !strcmp(argument, "--temperature"))
            settings.relative_temperature = atof(arguments[++k]);
        else {
            fprintf(stderr, "invalid option or value: %s; see the usage at the top of bench.c\n",
                    argument);
            exit(EXIT_FAILURE);
        }
    }
    return settings;
}

int main(int count, char **arguments) {
    options settings = parse_options(count, arguments);
    printf(settings.json ? "[" : "ns per update             ");
    for (bm_kernel kernel = BM_NO_KERNEL; !settings.json && kernel < BM_KERNEL_COUNT; kernel++)
        printf("%14s%s", bm_get_kernel_name(kernel), kernel + 1 < BM_KERNEL_COUNT ? "" : "\n");
    bm_cpu cpu;
    int row_count = 0;
    EACH_BACKEND(cpu) for (size_t f = 0; f < COUNT(families); f++) {
        if ((!settings.backend || !strcmp(settings.backend, bm_backend_name(backend))) &&
            (!settings.family || strstr(families[f].name, settings.family)))
            print_row(&settings, &families[f], cpu, &row_count);
    }
    if (settings.json)
        printf("\n]\n");
    return 0;
}
