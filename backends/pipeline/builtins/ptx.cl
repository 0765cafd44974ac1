// OpenCL's work-items, barriers and native functions on NVIDIA's GPUs.
#include "common.h"

#define SPECIAL_REGISTER(NAME, REGISTER, BEYOND)                                                   \
    INLINE size_t NAME(uint d) {                                                                   \
        return d == 0   ? (uint)__nvvm_read_ptx_sreg_##REGISTER##_x()                              \
               : d == 1 ? (uint)__nvvm_read_ptx_sreg_##REGISTER##_y()                              \
               : d == 2 ? (uint)__nvvm_read_ptx_sreg_##REGISTER##_z()                              \
                        : BEYOND;                                                                  \
    }
SPECIAL_REGISTER(get_local_id, tid, 0)
SPECIAL_REGISTER(get_local_size, ntid, 1)
SPECIAL_REGISTER(get_group_id, ctaid, 0)
SPECIAL_REGISTER(get_num_groups, nctaid, 1)

// A CUDA launch has no offset.
INLINE size_t get_global_offset(uint d) { return 0; }
INLINE void barrier(cl_mem_fence_flags flags) { __syncthreads(); }
__attribute__((always_inline)) void __shadercache_fence(void) { __nvvm_membar_gl(); }

#include "work_items.h"

// A CUDA launch always has three dimensions, so those of size 1 at the end are not counted.
INLINE uint get_work_dim(void) {
    return get_global_size(2) > 1 ? 3 : get_global_size(1) > 1 ? 2 : 1;
}

// libclc leaves these to LLVM, which would call a C library.
#define VECTOR(N, LOW, HIGH, NAME)                                                                 \
    INLINE float##N NAME(float##N x) { return (float##N)(NAME(x.LOW), NAME(x.HIGH)); }
#define NATIVE(NAME, VALUE)                                                                        \
    INLINE float NAME(float x) { return VALUE; }                                                   \
    EACH_WIDTH(VECTOR, NAME)
NATIVE(native_exp2, __nvvm_ex2_approx_f(x))
NATIVE(native_exp, native_exp2(x * M_LOG2E_F))
NATIVE(native_exp10, native_exp2(x * (M_LN10_F * M_LOG2E_F)))
NATIVE(native_log2, __nvvm_lg2_approx_f(x))
NATIVE(native_log, native_log2(x) * M_LN2_F)
NATIVE(native_log10, native_log2(x) * (M_LN2_F * M_LOG10E_F))
NATIVE(native_sin, __nvvm_sin_approx_f(x))
NATIVE(native_cos, __nvvm_cos_approx_f(x))
NATIVE(native_tan, native_sin(x) / native_cos(x))

#define POWER(N, ...)                                                                              \
    INLINE float##N native_powr(float##N x, float##N y) { return native_exp2(y * native_log2(x)); }
POWER()
EACH_WIDTH(POWER)
