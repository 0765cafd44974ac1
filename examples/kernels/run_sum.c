/* Runs sum.cl on this processor:
 *
 *   shadercache --src sum.cl --target host
 *   cc run_sum.c shadercache_host.c sum.o -lm -o run_sum && ./run_sum
 */
#include "shadercache_host.h"

#include <stdio.h>

enum { GROUPS = 4, GROUP_SIZE = 64 };

shadercache_kernel sum;

int main(void) {
    float values[GROUPS * GROUP_SIZE], sums[GROUPS] = {0}, partial[GROUP_SIZE] = {0};
    for (int i = 0; i < GROUPS * GROUP_SIZE; i++) values[i] = (float)i;

    float *buffers[] = {values, sums, partial};
    void *arguments[] = {&buffers[0], &buffers[1], &buffers[2]};
    struct shadercache_work_item range = {
        .work_dim = 1, .num_groups = {GROUPS, 1, 1}, .local_size = {GROUP_SIZE, 1, 1}};
    if (shadercache_launch(sum, arguments, &range) != 0) return 1;

    for (int group = 0; group < GROUPS; group++) printf("group %d: %g\n", group, sums[group]);
    return 0;
}
