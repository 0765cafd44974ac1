// cl_khr_subgroups on NVIDIA's GPUs, where a sub-group is a warp. A group's last may be partial.
#include "common.h"

#define WARP 32u

static uint group_size(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }

INLINE uint get_max_sub_group_size(void) { return WARP; }
INLINE uint get_num_sub_groups(void) { return (group_size() + WARP - 1) / WARP; }
INLINE uint get_enqueued_num_sub_groups(void) { return get_num_sub_groups(); }
INLINE uint get_sub_group_id(void) { return get_local_linear_id() / WARP; }
INLINE uint get_sub_group_local_id(void) { return get_local_linear_id() % WARP; }

INLINE uint get_sub_group_size(void) {
    return __builtin_elementwise_min(WARP, group_size() - get_sub_group_id() * WARP);
}

static uint members(void) { return ~0u >> (WARP - get_sub_group_size()); }

INLINE void sub_group_barrier(cl_mem_fence_flags flags) { __nvvm_bar_warp_sync(members()); }

INLINE void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    __shadercache_fence();
    sub_group_barrier(flags);
}

INLINE int sub_group_all(int condition) { return __nvvm_vote_all_sync(members(), condition != 0); }
INLINE int sub_group_any(int condition) { return __nvvm_vote_any_sync(members(), condition != 0); }

static int from_lane(int value, uint lane) {
    return __nvvm_shfl_sync_idx_i32(members(), value, lane, WARP - 1);
}

#define NARROW(T)                                                                                  \
    INLINE T sub_group_broadcast(T x, uint lane) { return as_##T(from_lane(as_int(x), lane)); }
#define WIDE(T)                                                                                    \
    INLINE T sub_group_broadcast(T x, uint lane) {                                                 \
        return as_##T((int2)(from_lane(as_int2(x).x, lane), from_lane(as_int2(x).y, lane)));       \
    }

#define add(a, b) ((a) + (b))
#define COLLECTIVE(T, OP, IDENTITY)                                                                \
    OVERLOAD T sub_group_scan_inclusive_##OP(T x) {                                                \
        uint lane = get_sub_group_local_id();                                                      \
        for (uint distance = 1; distance < WARP; distance *= 2) {                                  \
            T earlier = sub_group_broadcast(x, lane >= distance ? lane - distance : lane);         \
            if (lane >= distance) x = OP(earlier, x);                                              \
        }                                                                                          \
        return x;                                                                                  \
    }                                                                                              \
    OVERLOAD T sub_group_scan_exclusive_##OP(T x) {                                                \
        uint lane = get_sub_group_local_id();                                                      \
        T earlier = sub_group_broadcast(sub_group_scan_inclusive_##OP(x), lane ? lane - 1 : 0);    \
        return lane ? earlier : IDENTITY;                                                          \
    }                                                                                              \
    OVERLOAD T sub_group_reduce_##OP(T x) {                                                        \
        return sub_group_broadcast(sub_group_scan_inclusive_##OP(x), get_sub_group_size() - 1);    \
    }
#define TYPE(T, BROADCAST, LEAST, MOST)                                                            \
    BROADCAST(T) COLLECTIVE(T, add, 0) COLLECTIVE(T, min, MOST) COLLECTIVE(T, max, LEAST)
TYPE(int, NARROW, INT_MIN, INT_MAX)
TYPE(uint, NARROW, 0, UINT_MAX)
TYPE(float, NARROW, -INFINITY, INFINITY)
TYPE(long, WIDE, LONG_MIN, LONG_MAX)
TYPE(ulong, WIDE, 0, ULONG_MAX)
TYPE(double, WIDE, -INFINITY, INFINITY)
