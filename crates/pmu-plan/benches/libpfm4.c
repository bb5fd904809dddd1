// The peer of the `encode/l2_rqsts.all_demand_miss` benchmark: the same warm lookup in libpfm4.
//   cc -O2 libpfm4.c -lpfm -o libpfm4 && LIBPFM_FORCE_PMU=spr ./libpfm4
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "l2_rqsts.all_demand_miss";
    const int lookups = 1000000;
    struct timespec start, end;
    if (pfm_initialize() != PFM_SUCCESS)
        return 1;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < lookups; i++) {
        struct perf_event_attr attr = {.size = sizeof attr};
        pfm_perf_encode_arg_t answer = {.attr = &attr, .size = sizeof answer};
        if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &answer) != PFM_SUCCESS)
            return 1;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.0f ns\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / lookups);
    return 0;
}
