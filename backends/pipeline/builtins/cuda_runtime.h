// The core of CUDA's device language, without NVIDIA's headers. Mathematics comes from libclc.
#ifndef __SHADERCACHE_CUDA
#define __SHADERCACHE_CUDA
#pragma clang system_header

#define __CUDACC__ 1
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __INLINE static __device__ __forceinline__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

typedef __SIZE_TYPE__ size_t;

#define __VECTORS(NAME, T)                                                                         \
    struct __align__(2 * sizeof(T)) NAME##2 { T x, y; };                                           \
    struct NAME##3 { T x, y, z; };                                                                 \
    struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) NAME##4 { T x, y, z, w; };                \
    __INLINE NAME##2 make_##NAME##2(T x, T y) { return {x, y}; }                                   \
    __INLINE NAME##3 make_##NAME##3(T x, T y, T z) { return {x, y, z}; }                           \
    __INLINE NAME##4 make_##NAME##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__VECTORS(char, signed char)
__VECTORS(uchar, unsigned char)
__VECTORS(short, short)
__VECTORS(ushort, unsigned short)
__VECTORS(int, int)
__VECTORS(uint, unsigned)
__VECTORS(float, float)
__VECTORS(double, double)
typedef uint3 dim3;

#define __REGISTER(NAME)                                                                           \
    (uint3{(unsigned)__nvvm_read_ptx_sreg_##NAME##_x(), (unsigned)__nvvm_read_ptx_sreg_##NAME##_y(), \
           (unsigned)__nvvm_read_ptx_sreg_##NAME##_z()})
#define threadIdx __REGISTER(tid)
#define blockIdx __REGISTER(ctaid)
#define blockDim __REGISTER(ntid)
#define gridDim __REGISTER(nctaid)
__device__ const int warpSize = 32;

extern "C" {
__device__ int printf(const char *, ...);
__device__ void *malloc(size_t);
__device__ void free(void *);
__device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t);
}

// LENGTH is that of the name, which libclc's symbols start with.
#define __MATH1(LENGTH, F)                                                                         \
    __device__ float F##f(float) __asm("_Z" #LENGTH #F "f") __attribute__((const));                \
    __device__ float F(float) __attribute__((const));                                              \
    __device__ double F(double) __asm("_Z" #LENGTH #F "d") __attribute__((const));
#define __MATH2(LENGTH, F)                                                                         \
    __device__ float F##f(float, float) __asm("_Z" #LENGTH #F "ff") __attribute__((const));        \
    __device__ float F(float, float) __attribute__((const));                                       \
    __device__ double F(double, double) __asm("_Z" #LENGTH #F "dd") __attribute__((const));
__MATH1(3, sin) __MATH1(3, cos) __MATH1(3, tan) __MATH1(4, asin) __MATH1(4, acos) __MATH1(4, atan)
__MATH1(4, sinh) __MATH1(4, cosh) __MATH1(4, tanh) __MATH1(5, asinh) __MATH1(5, acosh)
__MATH1(5, atanh) __MATH1(3, exp) __MATH1(4, exp2) __MATH1(5, exp10) __MATH1(5, expm1)
__MATH1(3, log) __MATH1(4, log2) __MATH1(5, log10) __MATH1(5, log1p) __MATH1(4, cbrt)
__MATH1(3, erf) __MATH1(4, erfc) __MATH1(6, tgamma) __MATH1(6, lgamma) __MATH1(5, rsqrt)
__MATH1(5, sinpi) __MATH1(5, cospi)
__MATH2(3, pow) __MATH2(5, atan2) __MATH2(4, fmod) __MATH2(5, hypot) __MATH2(9, remainder)

// These are instructions, so they need no library.
#define __DIRECT(F, PARAMETERS, ...)                                                               \
    __INLINE float F##f(PARAMETERS(float)) { return __builtin_##F##f(__VA_ARGS__); }               \
    __INLINE float F(PARAMETERS(float)) { return __builtin_##F##f(__VA_ARGS__); }                  \
    __INLINE double F(PARAMETERS(double)) { return __builtin_##F(__VA_ARGS__); }
#define __ONE(T) T x
#define __TWO(T) T x, T y
#define __THREE(T) T x, T y, T z
__DIRECT(sqrt, __ONE, x) __DIRECT(fabs, __ONE, x) __DIRECT(floor, __ONE, x) __DIRECT(ceil, __ONE, x)
__DIRECT(trunc, __ONE, x) __DIRECT(rint, __ONE, x) __DIRECT(round, __ONE, x)
__DIRECT(fmin, __TWO, x, y) __DIRECT(fmax, __TWO, x, y) __DIRECT(copysign, __TWO, x, y)
__DIRECT(fma, __THREE, x, y, z)
template <class T> __INLINE bool isnan(T x) { return __builtin_isnan(x); }
template <class T> __INLINE bool isinf(T x) { return __builtin_isinf(x); }
template <class T> __INLINE bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> __INLINE T abs(T x) { return __builtin_elementwise_abs(x); }
template <class A, class B> __INLINE auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> __INLINE auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

__INLINE float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }
__INLINE float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
__INLINE float __logf(float x) { return __log2f(x) * 0.693147181f; }
__INLINE float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
__INLINE float __sinf(float x) { return __nvvm_sin_approx_f(x); }
__INLINE float __cosf(float x) { return __nvvm_cos_approx_f(x); }
__INLINE float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
__INLINE float __saturatef(float x) { return __nvvm_saturate_f(x); }
__INLINE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
__INLINE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__INLINE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
__INLINE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
__INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__INLINE int __clz(int x) { return __builtin_clzg((unsigned)x, 32); }
__INLINE int __ffs(int x) { return __builtin_ffs(x); }
__INLINE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__INLINE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
__INLINE unsigned __byte_perm(unsigned a, unsigned b, unsigned s) { return __nvvm_prmt(a, b, s & 0x7777); }
__INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return __builtin_elementwise_fshl(high, low, n); }
__INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) { return __builtin_elementwise_fshr(high, low, n); }
template <class T> __INLINE T __ldg(const T *p) { return *p; }

__INLINE void __threadfence_block() { __nvvm_membar_cta(); }
__INLINE void __threadfence() { __nvvm_membar_gl(); }
__INLINE void __threadfence_system() { __nvvm_membar_sys(); }
__INLINE void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
__INLINE int __all_sync(unsigned mask, int x) { return __nvvm_vote_all_sync(mask, x); }
__INLINE int __any_sync(unsigned mask, int x) { return __nvvm_vote_any_sync(mask, x); }
__INLINE unsigned __ballot_sync(unsigned mask, int x) { return __nvvm_vote_ballot_sync(mask, x); }

#define __SHUFFLE(NAME, MODE, LAST)                                                                \
    template <class T> __INLINE T NAME(unsigned mask, T x, int lane, int width = 32) {             \
        int words[(sizeof(T) + 3) / 4] = {};                                                       \
        __builtin_memcpy(words, &x, sizeof x);                                                     \
        for (int &word : words)                                                                    \
            word = __nvvm_shfl_sync_##MODE##_i32(mask, word, lane, (32 - width) << 8 | LAST);      \
        __builtin_memcpy(&x, words, sizeof x);                                                     \
        return x;                                                                                  \
    }
__SHUFFLE(__shfl_sync, idx, 31)
__SHUFFLE(__shfl_up_sync, up, 0)
__SHUFFLE(__shfl_down_sync, down, 31)
__SHUFFLE(__shfl_xor_sync, bfly, 31)

#define __ATOMIC(NAME, OP)                                                                         \
    template <class T, class V> __INLINE T NAME(T *p, V v) { return OP(p, (T)v, __ATOMIC_RELAXED); }
__ATOMIC(atomicAdd, __atomic_fetch_add) __ATOMIC(atomicSub, __atomic_fetch_sub)
__ATOMIC(atomicMin, __atomic_fetch_min) __ATOMIC(atomicMax, __atomic_fetch_max)
__ATOMIC(atomicAnd, __atomic_fetch_and) __ATOMIC(atomicOr, __atomic_fetch_or)
__ATOMIC(atomicXor, __atomic_fetch_xor)
__INLINE unsigned atomicInc(unsigned *p, unsigned limit) { return __nvvm_atom_inc_gen_ui(p, limit); }
__INLINE unsigned atomicDec(unsigned *p, unsigned limit) { return __nvvm_atom_dec_gen_ui(p, limit); }

template <class T, class V> __INLINE T atomicExch(T *p, V v) {
    T value = v, old;
    __atomic_exchange(p, &value, &old, __ATOMIC_RELAXED);
    return old;
}

template <class T, class C, class V> __INLINE T atomicCAS(T *p, C expected, V v) {
    T old = expected;
    __atomic_compare_exchange_n(p, &old, (T)v, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return old;
}

// NVRTC's -default-device: a function without a qualifier may be called on the device.
#ifdef __SHADERCACHE_DEFAULT_DEVICE
#pragma clang force_cuda_host_device begin
#endif
#endif
