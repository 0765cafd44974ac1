// What ptx.cl and host.cl derive in the same way from their own work-item functions.

INLINE size_t get_enqueued_local_size(uint d) { return get_local_size(d); }
INLINE size_t get_global_size(uint d) { return get_num_groups(d) * get_local_size(d); }

static inline size_t from_origin(uint d) {
    return get_group_id(d) * get_local_size(d) + get_local_id(d);
}

INLINE size_t get_global_id(uint d) { return from_origin(d) + get_global_offset(d); }

INLINE size_t get_global_linear_id(void) {
    return (from_origin(2) * get_global_size(1) + from_origin(1)) * get_global_size(0) + from_origin(0);
}

INLINE size_t get_local_linear_id(void) {
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
}

INLINE void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }

INLINE void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    if (scope != memory_scope_work_group) __shadercache_fence();
    barrier(flags);
}

INLINE void mem_fence(cl_mem_fence_flags flags) { __shadercache_fence(); }
INLINE void read_mem_fence(cl_mem_fence_flags flags) { __shadercache_fence(); }
INLINE void write_mem_fence(cl_mem_fence_flags flags) { __shadercache_fence(); }
