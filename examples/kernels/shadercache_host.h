/* The interface of `--target host` objects. docs/host-abi.md explains it. */
#ifndef SHADERCACHE_HOST_H
#define SHADERCACHE_HOST_H

#include <stdint.h>

/* Beyond `work_dim`, sizes are 1, and ids and offsets 0. */
struct shadercache_work_item {
    uint64_t global_offset[3], num_groups[3], local_size[3], group_id[3], local_id[3];
    uint32_t work_dim;
    /* Returns when every work-item of the group has called it. */
    void (*barrier)(const struct shadercache_work_item *item);
};

/* Runs one work-item. Each argument is given by its address, as to clSetKernelArg. */
typedef void shadercache_kernel(void *const *arguments, const struct shadercache_work_item *item);

/* An image argument is a pointer to one of these. */
struct shadercache_image {
    void *data;
    uint64_t row_pitch, slice_pitch;
    int32_t width, height, depth;
    uint32_t channel_order, channel_type;
};

/* Runs every work-item of `range` on this thread. Of `range`, the ids and `barrier` are not read.
 * Returns 0, or -1 if there is no memory. */
int shadercache_launch(shadercache_kernel *kernel, void *const *arguments,
                       const struct shadercache_work_item *range);

#endif
