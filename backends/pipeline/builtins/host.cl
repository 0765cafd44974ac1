// OpenCL's work-items and barriers on a processor. docs/host-abi.md describes the contract.
#include "common.h"
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

typedef struct WorkItem {
    size_t global_offset[3], num_groups[3], local_size[3], group_id[3], local_id[3];
    uint work_dim;
    void (*barrier)(const struct WorkItem *);
} WorkItem;

// The worker makes it thread-local, and each kernel's entry point sets it.
extern const WorkItem *global __shadercache_item;

#define FIELD(NAME, BEYOND)                                                                        \
    INLINE size_t get_##NAME(uint d) { return d < 3 ? __shadercache_item->NAME[d] : BEYOND; }
FIELD(global_offset, 0)
FIELD(num_groups, 1)
FIELD(local_size, 1)
FIELD(group_id, 0)
FIELD(local_id, 0)

INLINE uint get_work_dim(void) { return __shadercache_item->work_dim; }

INLINE void barrier(cl_mem_fence_flags flags) {
    // The group's other work-items run on this thread meanwhile.
    const WorkItem *item = __shadercache_item;
    item->barrier(item);
    __shadercache_item = item;
}

__attribute__((always_inline)) void __shadercache_fence(void) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#include "work_items.h"
