// What NVRTC knows without a header, beyond cuda_runtime.h. The toolkit's headers build on it.
#pragma once
#pragma clang system_header

#include <assert.h>

#define __CUDACC_RTC__ 1
#define __NVCC_DIAG_PRAGMA_SUPPORT__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#define __managed__ __attribute__((managed))
#define __grid_constant__ __attribute__((grid_constant))
#define __builtin_align__(n) __align__(n)
#define __device_builtin__
#define __inline_hint__ __inline__
#define NULL __null
// These headers of the toolkit declare what is here already.
#define __VECTOR_TYPES_H__
#define __VECTOR_FUNCTIONS_H__
#define __HOST_DEFINES_H__

typedef long clock_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long long __longlong;
typedef unsigned long long __ulonglong;

__VECTORS(long, long)
__VECTORS(ulong, unsigned long)
__VECTORS(longlong, __longlong)
__VECTORS(ulonglong, __ulonglong)
#define __SINGLE(NAME, T)                                                                          \
    struct NAME##1 { T x; };                                                                       \
    __INLINE NAME##1 make_##NAME##1(T x) { return {x}; }
__SINGLE(char, signed char) __SINGLE(uchar, unsigned char) __SINGLE(short, short)
__SINGLE(ushort, unsigned short) __SINGLE(int, int) __SINGLE(uint, unsigned) __SINGLE(long, long)
__SINGLE(ulong, unsigned long) __SINGLE(longlong, __longlong) __SINGLE(ulonglong, __ulonglong)
__SINGLE(float, float) __SINGLE(double, double)

struct __dim3 : uint3 {
    __device__ constexpr __dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z} {}
    __device__ constexpr __dim3(uint3 size) : uint3(size) {}
};
#define dim3 __dim3
enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

__INLINE void *memcpy(void *to, const void *from, size_t n) { return __builtin_memcpy(to, from, n); }
__INLINE void *memset(void *to, int byte, size_t n) { return __builtin_memset(to, byte, n); }

// A function that is one instruction. Each type is followed by its constraint.
#define __PTX1(NAME, OP, R, RC, A, AC)                                                             \
    __INLINE R NAME(A a) { R r; __asm__(OP " %0, %1;" : "=" RC(r) : AC(a)); return r; }
#define __PTX2(NAME, OP, T, C)                                                                     \
    __INLINE T NAME(T a, T b) { T r; __asm__(OP " %0, %1, %2;" : "=" C(r) : C(a), C(b)); return r; }
#define __PTX3(NAME, OP, R, T, C)                                                                  \
    __INLINE R NAME(T a, T b, R c) {                                                               \
        R r;                                                                                       \
        __asm__(OP " %0, %1, %2, %3;" : "=" C(r) : C(a), C(b), C(c));                              \
        return r;                                                                                  \
    }

// Integers
__PTX2(__mul24, "mul24.lo.s32", int, "r")
__PTX2(__umul24, "mul24.lo.u32", unsigned, "r")
__PTX2(__mulhi, "mul.hi.s32", int, "r")
__PTX2(__mul64hi, "mul.hi.s64", __longlong, "l")
__PTX2(__umul64hi, "mul.hi.u64", __ulonglong, "l")
__PTX3(__sad, "sad.s32", unsigned, int, "r")
__PTX3(__usad, "sad.u32", unsigned, unsigned, "r")
__PTX3(__funnelshift_lc, "shf.l.clamp.b32", unsigned, unsigned, "r")
__PTX3(__funnelshift_rc, "shf.r.clamp.b32", unsigned, unsigned, "r")
__PTX3(__fns, "fns.b32", unsigned, unsigned, "r")
__INLINE int __hadd(int a, int b) { return ((__longlong)a + b) >> 1; }
__INLINE int __rhadd(int a, int b) { return ((__longlong)a + b + 1) >> 1; }
__INLINE unsigned __uhadd(unsigned a, unsigned b) { return ((__ulonglong)a + b) >> 1; }
__INLINE unsigned __urhadd(unsigned a, unsigned b) { return ((__ulonglong)a + b + 1) >> 1; }
__INLINE int __clzll(__longlong x) { return __builtin_clzg((__ulonglong)x, 64); }
__INLINE int __ffsll(__longlong x) { return __builtin_ffsll(x); }
__INLINE __ulonglong __brevll(__ulonglong x) { return __builtin_bitreverse64(x); }
__INLINE long labs(long x) { return abs(x); }
__INLINE __longlong llabs(__longlong x) { return abs(x); }
__INLINE unsigned umin(unsigned a, unsigned b) { return min(a, b); }
__INLINE unsigned umax(unsigned a, unsigned b) { return max(a, b); }
__INLINE __longlong llmin(__longlong a, __longlong b) { return min(a, b); }
__INLINE __longlong llmax(__longlong a, __longlong b) { return max(a, b); }
__INLINE __ulonglong ullmin(__ulonglong a, __ulonglong b) { return min(a, b); }
__INLINE __ulonglong ullmax(__ulonglong a, __ulonglong b) { return max(a, b); }

#if __CUDA_ARCH__ >= 610
#define __DOT(NAME, OP, T, A, B)                                                                   \
    __PTX3(NAME, OP, T, T, "r")                                                                    \
    __INLINE T NAME(A a, B b, T c) { return NAME(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), c); }
__DOT(__dp4a, "dp4a.s32.s32", int, char4, char4)
__DOT(__dp4a, "dp4a.u32.u32", unsigned, uchar4, uchar4)
__DOT(__dp2a_lo, "dp2a.lo.s32.s32", int, short2, char4)
__DOT(__dp2a_lo, "dp2a.lo.u32.u32", unsigned, ushort2, uchar4)
__DOT(__dp2a_hi, "dp2a.hi.s32.s32", int, short2, char4)
__DOT(__dp2a_hi, "dp2a.hi.u32.u32", unsigned, ushort2, uchar4)
#endif

// SIMD within a word. The lanes `x` and `y` have the type T, and the value is cut to the lane.
#define __LANES(NAME, T, VALUE)                                                                    \
    __INLINE unsigned NAME(unsigned a, unsigned b) {                                               \
        const int bits = 8 * sizeof(T), mask = (1 << bits) - 1;                                    \
        [[maybe_unused]] const int low = (T)-1 < 0 ? -(1 << (bits - 1)) : 0, high = low + mask;    \
        unsigned r = 0;                                                                            \
        for (int at = 0; at < 32; at += bits) {                                                    \
            int x = (T)(a >> at), y = (T)(b >> at);                                                \
            r |= (unsigned)((VALUE) & mask) << at;                                                 \
        }                                                                                          \
        return r;                                                                                  \
    }
#define __SIGNED_LANES(S, N, T)                                                                    \
    __LANES(__vadd##S##s##N, T, min(max(x + y, low), high))                                        \
    __LANES(__vsub##S##s##N, T, min(max(x - y, low), high))                                        \
    __LANES(__vabsdiff##S##N, T, abs(x - y))                                                       \
    __LANES(__vmin##S##N, T, min(x, y)) __LANES(__vmax##S##N, T, max(x, y))                        \
    __LANES(__vcmplt##S##N, T, -(x < y)) __LANES(__vcmple##S##N, T, -(x <= y))                     \
    __LANES(__vcmpgt##S##N, T, -(x > y)) __LANES(__vcmpge##S##N, T, -(x >= y))
#define __ALL_LANES(N, T)                                                                          \
    __LANES(__vadd##N, T, x + y) __LANES(__vsub##N, T, x - y)                                      \
    __LANES(__vcmpeq##N, T, -(x == y)) __LANES(__vcmpne##N, T, -(x != y))                          \
    __SIGNED_LANES(s, N, signed T) __SIGNED_LANES(u, N, unsigned T)
__ALL_LANES(2, short)
__ALL_LANES(4, char)

// Arithmetic and conversions with a rounding mode. MODE is CUDA's name for it, and P is PTX's.
#define __TO_AND_FROM(MODE, P, NAME, T, C, PT)                                                     \
    __PTX1(__float2##NAME##_##MODE, "cvt." P "i." PT ".f32", T, C, float, "f")                     \
    __PTX1(__double2##NAME##_##MODE, "cvt." P "i." PT ".f64", T, C, double, "d")                   \
    __PTX1(__##NAME##2float_##MODE, "cvt." P ".f32." PT, float, "f", T, C)                         \
    __PTX1(__##NAME##2double_##MODE, "cvt." P ".f64." PT, double, "d", T, C)
#define __ARITHMETIC(MODE, P, NAME, FMA, T, C, PT)                                                 \
    __PTX2(__##NAME##add_##MODE, "add." P PT, T, C)                                                \
    __PTX2(__##NAME##sub_##MODE, "sub." P PT, T, C)                                                \
    __PTX2(__##NAME##mul_##MODE, "mul." P PT, T, C)                                                \
    __PTX2(__##NAME##div_##MODE, "div." P PT, T, C)                                                \
    __PTX1(__##NAME##rcp_##MODE, "rcp." P PT, T, C, T, C)                                          \
    __PTX1(__##NAME##sqrt_##MODE, "sqrt." P PT, T, C, T, C)                                        \
    __PTX3(FMA##_##MODE, "fma." P PT, T, T, C)
#define __ROUNDING(MODE, P)                                                                        \
    __TO_AND_FROM(MODE, P, int, int, "r", "s32")                                                   \
    __TO_AND_FROM(MODE, P, uint, unsigned, "r", "u32")                                             \
    __TO_AND_FROM(MODE, P, ll, __longlong, "l", "s64")                                                  \
    __TO_AND_FROM(MODE, P, ull, __ulonglong, "l", "u64")                                               \
    __PTX1(__double2float_##MODE, "cvt." P ".f32.f64", float, "f", double, "d")                    \
    __PTX3(__fmaf_ieee_##MODE, "fma." P ".f32", float, float, "f")                                 \
    __ARITHMETIC(MODE, P, f, __fmaf, float, "f", ".f32")                                           \
    __ARITHMETIC(MODE, P, d, __fma, double, "d", ".f64")
__ROUNDING(rn, "rn")
__ROUNDING(rz, "rz")
__ROUNDING(ru, "rp")
__ROUNDING(rd, "rm")
__INLINE __longlong __double_as_longlong(double x) { return __builtin_bit_cast(__longlong, x); }
__INLINE double __longlong_as_double(__longlong x) { return __builtin_bit_cast(double, x); }
__INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__INLINE int __double2loint(double x) { return __double_as_longlong(x); }
__INLINE double __hiloint2double(int hi, int lo) { return __longlong_as_double((__ulonglong)hi << 32 | (unsigned)lo); }

// Mathematics
__INLINE float __exp10f(float x) { return __nvvm_ex2_approx_f(x * 3.32192809f); }
__INLINE float __log10f(float x) { return __log2f(x) * 0.301029996f; }
__INLINE float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
__INLINE void __sincosf(float x, float *s, float *c) { *s = __sinf(x), *c = __cosf(x); }
__INLINE float __frsqrt_rn(float x) { return __drcp_rn(__dsqrt_rn(x)); }
__INLINE float fdividef(float x, float y) { return x / y; }
__MATH1(4, logb) __MATH2(4, fdim) __MATH2(9, nextafter)
__DIRECT(nearbyint, __ONE, x)
template <class T> __INLINE bool signbit(T x) { return __builtin_signbit(x); }
#define __FURTHER(F, T, CODE)                                                                      \
    __device__ T ldexp##F(T, int) __asm("_Z5ldexp" CODE "i") __attribute__((const));               \
    __device__ int ilogb##F(T) __asm("_Z5ilogb" CODE) __attribute__((const));                      \
    __INLINE T scalbn##F(T x, int n) { return ldexp##F(x, n); }                                    \
    __INLINE T frexp##F(T x, int *n) { return *n = x == 0 || !isfinite(x) ? 0 : ilogb##F(x) + 1, ldexp##F(x, -*n); } \
    __INLINE T modf##F(T x, T *whole) { return *whole = trunc(x), copysign(isinf(x) ? T(0) : x - *whole, x); } \
    __INLINE void sincos##F(T x, T *s, T *c) { *s = sin(x), *c = cos(x); }                         \
    __INLINE void sincospi##F(T x, T *s, T *c) { *s = sinpi(x), *c = cospi(x); }                   \
    __INLINE T normcdf##F(T x) { return T(0.5) * erfc(x * T(-0.70710678118654752)); }              \
    __INLINE long lrint##F(T x) { return rint(x); }                                                \
    __INLINE __longlong llrint##F(T x) { return rint(x); }                                              \
    __INLINE long lround##F(T x) { return round(x); }                                              \
    __INLINE __longlong llround##F(T x) { return round(x); }
__FURTHER(f, float, "f")
__FURTHER(, double, "d")
__INLINE float ldexp(float x, int n) { return ldexpf(x, n); }
__INLINE float frexp(float x, int *n) { return frexpf(x, n); }
__INLINE float modf(float x, float *whole) { return modff(x, whole); }
__INLINE void sincos(float x, float *s, float *c) { sincosf(x, s, c); }

// Time, control and address spaces
__INLINE clock_t clock() { return (unsigned)__nvvm_read_ptx_sreg_clock(); }
__INLINE __longlong clock64() { return __nvvm_read_ptx_sreg_clock64(); }
__INLINE void __trap() { __asm__ volatile("trap;"); }
__INLINE void __brkpt() { __asm__ volatile("brkpt;"); }
__INLINE void __barrier_sync(unsigned id) { __nvvm_barrier_sync(id); }
__INLINE void __barrier_sync_count(unsigned id, unsigned count) { __nvvm_barrier_sync_cnt(id, count); }
__INLINE int __syncthreads_count(int x) { return __nvvm_bar0_popc(x); }
__INLINE int __syncthreads_and(int x) { return __nvvm_bar0_and(x); }
__INLINE int __syncthreads_or(int x) { return __nvvm_bar0_or(x); }
#define __SPACE(NAME, SPACE, NUMBER, TEST)                                                         \
    __INLINE unsigned __is##NAME(const void *p) { return __nvvm_isspacep_##TEST(p); }              \
    __INLINE size_t __cvta_generic_to_##SPACE(const void *p) {                                     \
        return (size_t)(const void __attribute__((address_space(NUMBER))) *)p;                     \
    }                                                                                              \
    __INLINE void *__cvta_##SPACE##_to_generic(size_t p) {                                         \
        return (void *)(void __attribute__((address_space(NUMBER))) *)p;                           \
    }
__SPACE(Global, global, 1, global)
__SPACE(Shared, shared, 3, shared)
__SPACE(Constant, constant, 4, const)
__SPACE(Local, local, 5, local)

// Warps
__INLINE unsigned __activemask() { return __nvvm_activemask(); }
__INLINE int __uni_sync(unsigned mask, int x) { return __nvvm_vote_uni_sync(mask, x); }
// With an unsigned distance, the toolkit's overloads for halves would be as good a match.
#define __ANY_DISTANCE(NAME)                                                                       \
    template <class T, class D> __INLINE T NAME(unsigned mask, T x, D distance, int width = 32) {  \
        return NAME(mask, x, (int)distance, width);                                                \
    }
__ANY_DISTANCE(__shfl_up_sync)
__ANY_DISTANCE(__shfl_down_sync)
#if __CUDA_ARCH__ >= 700
__INLINE void __nanosleep(unsigned time) { __asm__ volatile("nanosleep.u32 %0;" ::"r"(time)); }
template <class T> __INLINE __ulonglong __bits_of(T x) {
    static_assert(sizeof x <= 8, "a warp compares at most 64 bits");
    __ulonglong bits = 0;
    __builtin_memcpy(&bits, &x, sizeof x);
    return bits;
}
template <class T> __INLINE unsigned __match_any_sync(unsigned mask, T x) {
    return sizeof x > 4 ? __nvvm_match_any_sync_i64(mask, __bits_of(x)) : __nvvm_match_any_sync_i32(mask, __bits_of(x));
}
template <class T> __INLINE unsigned __match_all_sync(unsigned mask, T x, int *same) {
    return sizeof x > 4 ? __nvvm_match_all_sync_i64p(mask, __bits_of(x), same)
                        : __nvvm_match_all_sync_i32p(mask, __bits_of(x), same);
}
#endif
#if __CUDA_ARCH__ >= 800
#define __REDUCE(NAME, T, OP)                                                                      \
    __INLINE T __reduce_##NAME##_sync(unsigned mask, T x) { return __nvvm_redux_sync_##OP(x, mask); }
__REDUCE(add, int, add) __REDUCE(min, int, min) __REDUCE(max, int, max)
__REDUCE(add, unsigned, add) __REDUCE(min, unsigned, umin) __REDUCE(max, unsigned, umax)
__REDUCE(and, unsigned, and) __REDUCE(or, unsigned, or) __REDUCE(xor, unsigned, xor)
#endif

// Memory. What is atomic for the whole device is so for a block.
#define __SCOPED(NAME)                                                                             \
    template <class T, class... V> __INLINE T NAME##_block(T *p, V... v) { return NAME(p, v...); }
__SCOPED(atomicAdd) __SCOPED(atomicSub) __SCOPED(atomicMin) __SCOPED(atomicMax) __SCOPED(atomicAnd)
__SCOPED(atomicOr) __SCOPED(atomicXor) __SCOPED(atomicExch) __SCOPED(atomicCAS)
// These are hints to the caches, which a plain access may ignore.
template <class T> __INLINE T __ldca(const T *p) { return *p; }
template <class T> __INLINE T __ldcs(const T *p) { return *p; }
template <class T> __INLINE T __ldlu(const T *p) { return *p; }
template <class T> __INLINE void __stwb(T *p, T x) { *p = x; }
template <class T> __INLINE void __stcs(T *p, T x) { *p = x; }

// The toolkit's headers expect these of NVRTC. They would ask clang and GCC for a C++ library.
#if __has_include(<nv/target>)
#undef __clang__
#undef __GNUC__
#include <nv/target>
namespace std {
template <class T> class initializer_list {
    const T *__first = nullptr;
    size_t __count = 0;

public:
    __device__ constexpr const T *begin() const { return __first; }
    __device__ constexpr const T *end() const { return __first + __count; }
    __device__ constexpr size_t size() const { return __count; }
};
template <class T> __INLINE constexpr __remove_reference_t(T) &&move(T &&x) { return static_cast<__remove_reference_t(T) &&>(x); }
template <class T> __INLINE constexpr T &&forward(__remove_reference_t(T) &x) { return static_cast<T &&>(x); }
}
#endif
