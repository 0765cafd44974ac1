// 64-bit atomics, and those of OpenCL 2.0.
#include "common.h"

#define RELAXED __ATOMIC_RELAXED
#define EXCHANGE(p, expected, desired)                                                             \
    __atomic_compare_exchange_n(p, expected, desired, false, RELAXED, RELAXED)

#define OLD_FETCH(T, SPACE, OP)                                                                    \
    INLINE T atom_##OP(volatile SPACE T *p, T v) { return __atomic_fetch_##OP(p, v, RELAXED); }
#define OLD(T, SPACE)                                                                              \
    EACH_OPERATION(OLD_FETCH, T, SPACE)                                                            \
    INLINE T atom_inc(volatile SPACE T *p) { return atom_add(p, (T)1); }                           \
    INLINE T atom_dec(volatile SPACE T *p) { return atom_sub(p, (T)1); }                           \
    INLINE T atom_xchg(volatile SPACE T *p, T v) { return __atomic_exchange_n(p, v, RELAXED); }    \
    INLINE T atom_cmpxchg(volatile SPACE T *p, T expected, T v) {                                  \
        EXCHANGE(p, &expected, v);                                                                 \
        return expected;                                                                           \
    }
#define EACH_OPERATION(M, ...)                                                                     \
    M(__VA_ARGS__, add) M(__VA_ARGS__, sub) M(__VA_ARGS__, and) M(__VA_ARGS__, or)                 \
    M(__VA_ARGS__, xor) M(__VA_ARGS__, min) M(__VA_ARGS__, max)
OLD(long, global)
OLD(long, local)
OLD(ulong, global)
OLD(ulong, local)

// Before sm_70 there are only relaxed atomics, so an order becomes a fence on either side.
static inline void order_by(memory_order order) {
    if (order != memory_order_relaxed) __shadercache_fence();
}

INLINE void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
    order_by(order);
}

#define LIST(...) __VA_ARGS__
// The three spellings of a function. BODY sets `result`, unless it has none.
#define ORDERED(R, NAME, PARAMETERS, ARGUMENTS, BODY, RESULT)                                      \
    INLINE R NAME##_explicit(LIST PARAMETERS, memory_order order, memory_scope scope) {            \
        order_by(order);                                                                           \
        BODY;                                                                                      \
        order_by(order);                                                                           \
        return RESULT;                                                                             \
    }                                                                                              \
    INLINE R NAME##_explicit(LIST PARAMETERS, memory_order order) {                                \
        return NAME##_explicit(LIST ARGUMENTS, order, memory_scope_device);                        \
    }                                                                                              \
    INLINE R NAME(LIST PARAMETERS) { return NAME##_explicit(LIST ARGUMENTS, memory_order_seq_cst); }

#define COMPARE(T, BITS, NAME)                                                                     \
    INLINE bool NAME##_explicit(volatile atomic_##T *p, T *expected, T v, memory_order order,      \
                                memory_order failure, memory_scope scope) {                        \
        order_by(order);                                                                           \
        bool result = EXCHANGE((volatile BITS *)p, (BITS *)expected, as_##BITS(v));                \
        order_by(result ? order : failure);                                                        \
        return result;                                                                             \
    }                                                                                              \
    INLINE bool NAME##_explicit(volatile atomic_##T *p, T *expected, T v, memory_order order,      \
                                memory_order failure) {                                            \
        return NAME##_explicit(p, expected, v, order, failure, memory_scope_device);               \
    }                                                                                              \
    INLINE bool NAME(volatile atomic_##T *p, T *expected, T v) {                                   \
        return NAME##_explicit(p, expected, v, memory_order_seq_cst, memory_order_seq_cst);        \
    }

#define ACCESS(T, BITS)                                                                            \
    INLINE void atomic_init(volatile atomic_##T *p, T v) { *(volatile T *)p = v; }                 \
    ORDERED(T, atomic_load, (volatile atomic_##T * p), (p),                                        \
            BITS bits = __atomic_load_n((volatile BITS *)p, RELAXED), as_##T(bits))                \
    ORDERED(void, atomic_store, (volatile atomic_##T * p, T v), (p, v),                            \
            __atomic_store_n((volatile BITS *)p, as_##BITS(v), RELAXED), )                         \
    ORDERED(T, atomic_exchange, (volatile atomic_##T * p, T v), (p, v),                            \
            BITS bits = __atomic_exchange_n((volatile BITS *)p, as_##BITS(v), RELAXED), as_##T(bits)) \
    COMPARE(T, BITS, atomic_compare_exchange_strong)                                               \
    COMPARE(T, BITS, atomic_compare_exchange_weak)

#define FETCH(T, OP)                                                                               \
    ORDERED(T, atomic_fetch_##OP, (volatile atomic_##T * p, T v), (p, v),                          \
            T result = __atomic_fetch_##OP((volatile T *)p, v, RELAXED), result)
#define INTEGER(T) ACCESS(T, T) EACH_OPERATION(FETCH, T)
INTEGER(int)
INTEGER(uint)
INTEGER(long)
INTEGER(ulong)
ACCESS(float, uint)
ACCESS(double, ulong)

ORDERED(bool, atomic_flag_test_and_set, (volatile atomic_flag * p), (p),
        int old = __atomic_exchange_n((volatile int *)p, 1, RELAXED), old != 0)
ORDERED(void, atomic_flag_clear, (volatile atomic_flag * p), (p),
        __atomic_store_n((volatile int *)p, 0, RELAXED), )
