/* A small launcher. Each work-item of a group is a fibre, and a barrier passes on to the next. */
#include "shadercache_host.h"

#include <stdbool.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 * 1024 };

struct fibre {
    struct shadercache_work_item item;
    shadercache_kernel *kernel;
    void *const *arguments;
    ucontext_t context;
    bool is_done;
    char stack[STACK_BYTES];
};

static _Thread_local struct fibre *running;

static void run_item(void) {
    running->kernel(running->arguments, &running->item);
    running->is_done = true;
}

static void wait_for_group(const struct shadercache_work_item *item) {
    (void)item;
    swapcontext(&running->context, running->context.uc_link);
}

static void split(uint64_t index, const uint64_t size[3], uint64_t id[3]) {
    for (int d = 0; d < 3; index /= size[d++]) id[d] = index % size[d];
}

static void prepare(struct fibre *fibre, ucontext_t *scheduler) {
    getcontext(&fibre->context);
    fibre->context.uc_stack.ss_sp = fibre->stack;
    fibre->context.uc_stack.ss_size = sizeof fibre->stack;
    fibre->context.uc_link = scheduler;
    makecontext(&fibre->context, run_item, 0);
    fibre->item.barrier = wait_for_group;
    fibre->is_done = false;
}

/* In each round, every work-item runs up to its next barrier. */
static void run_group(struct fibre *fibres, uint64_t count, ucontext_t *scheduler) {
    for (bool again = true; again;) {
        again = false;
        for (running = fibres; running < fibres + count; running++) {
            if (!running->is_done) swapcontext(scheduler, &running->context);
            again |= !running->is_done;
        }
    }
}

int shadercache_launch(shadercache_kernel *kernel, void *const *arguments,
                       const struct shadercache_work_item *range) {
    uint64_t groups = range->num_groups[0] * range->num_groups[1] * range->num_groups[2];
    uint64_t items = range->local_size[0] * range->local_size[1] * range->local_size[2];
    struct fibre *fibres = calloc(items, sizeof *fibres);
    if (!fibres) return -1;
    ucontext_t scheduler;
    for (uint64_t group = 0; group < groups; group++) {
        for (uint64_t item = 0; item < items; item++) {
            struct fibre *fibre = &fibres[item];
            fibre->item = *range;
            fibre->kernel = kernel;
            fibre->arguments = arguments;
            split(group, range->num_groups, fibre->item.group_id);
            split(item, range->local_size, fibre->item.local_id);
            prepare(fibre, &scheduler);
        }
        run_group(fibres, items, &scheduler);
    }
    free(fibres);
    return 0;
}
