// The common part of the toolkit's cuda_fp16.h, for a machine that has no toolkit.
#pragma once
#pragma clang system_header

struct __align__(2) __half {
    _Float16 __value;
    __half() = default;
    template <class T, class = decltype((_Float16)T())> __device__ constexpr __half(T x) : __value(x) {}
    __device__ constexpr operator float() const { return __value; }
};
struct __align__(4) __half2 {
    __half x, y;
    __half2() = default;
    __device__ constexpr __half2(__half x, __half y) : x(x), y(y) {}
};
typedef __half half;
typedef __half2 half2;

__INLINE half __float2half(float x) { return x; }
__INLINE half __float2half_rn(float x) { return x; }
__INLINE half __double2half(double x) { return x; }
__INLINE half __int2half_rn(int x) { return x; }
__INLINE half __uint2half_rn(unsigned x) { return x; }
__INLINE float __half2float(half x) { return x; }
__INLINE int __half2int_rn(half x) { return __float2int_rn(x); }
__INLINE int __half2int_rz(half x) { return __float2int_rz(x); }
__INLINE short __half_as_short(half x) { return __builtin_bit_cast(short, x); }
__INLINE unsigned short __half_as_ushort(half x) { return __half_as_short(x); }
__INLINE half __short_as_half(short x) { return __builtin_bit_cast(half, x); }
__INLINE half __ushort_as_half(unsigned short x) { return __short_as_half(x); }
__INLINE half2 make_half2(half x, half y) { return {x, y}; }
__INLINE half2 __halves2half2(half x, half y) { return {x, y}; }
__INLINE half2 __half2half2(half x) { return {x, x}; }
__INLINE half2 __float2half2_rn(float x) { return {x, x}; }
__INLINE half2 __floats2half2_rn(float x, float y) { return {x, y}; }
__INLINE half2 __float22half2_rn(float2 v) { return {v.x, v.y}; }
__INLINE float2 __half22float2(half2 v) { return {v.x, v.y}; }
__INLINE half __low2half(half2 v) { return v.x; }
__INLINE half __high2half(half2 v) { return v.y; }
__INLINE float __low2float(half2 v) { return v.x; }
__INLINE float __high2float(half2 v) { return v.y; }

#define __HALF_OPERATOR(NAME, OP)                                                                  \
    __INLINE half operator OP(half a, half b) { return (_Float16)(a.__value OP b.__value); }       \
    __INLINE half2 operator OP(half2 a, half2 b) { return {a.x OP b.x, a.y OP b.y}; }              \
    __INLINE half &operator OP##=(half &a, half b) { return a = a OP b; }                          \
    __INLINE half2 &operator OP##=(half2 &a, half2 b) { return a = a OP b; }                       \
    __INLINE half __h##NAME(half a, half b) { return a OP b; }
__HALF_OPERATOR(add, +) __HALF_OPERATOR(sub, -) __HALF_OPERATOR(mul, *) __HALF_OPERATOR(div, /)
__INLINE half2 __hadd2(half2 a, half2 b) { return a + b; }
__INLINE half2 __hsub2(half2 a, half2 b) { return a - b; }
__INLINE half2 __hmul2(half2 a, half2 b) { return a * b; }
__INLINE half2 __h2div(half2 a, half2 b) { return a / b; }
__INLINE half __hfma(half a, half b, half c) { return __builtin_elementwise_fma(a.__value, b.__value, c.__value); }
__INLINE half2 __hfma2(half2 a, half2 b, half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
__INLINE half __hmin(half a, half b) { return fminf(a, b); }
__INLINE half __hmax(half a, half b) { return fmaxf(a, b); }
__INLINE half2 __hmin2(half2 a, half2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }
__INLINE half2 __hmax2(half2 a, half2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }

#define __HALF_FUNCTION(NAME, NAME2, F)                                                            \
    __INLINE half NAME(half x) { return F((float)x); }                                             \
    __INLINE half2 NAME2(half2 v) { return {NAME(v.x), NAME(v.y)}; }
#define __HALF_MATH(F) __HALF_FUNCTION(h##F, h2##F, F)
__HALF_FUNCTION(__hneg, __hneg2, -) __HALF_FUNCTION(operator-, operator-, -)
__HALF_FUNCTION(__habs, __habs2, fabs) __HALF_FUNCTION(hrcp, h2rcp, 1 /)
__HALF_MATH(sqrt) __HALF_MATH(rsqrt) __HALF_MATH(exp) __HALF_MATH(exp2) __HALF_MATH(exp10)
__HALF_MATH(log) __HALF_MATH(log2) __HALF_MATH(log10) __HALF_MATH(sin) __HALF_MATH(cos)
__HALF_MATH(floor) __HALF_MATH(ceil) __HALF_MATH(trunc) __HALF_MATH(rint)

__INLINE bool __heq(half a, half b) { return a == b; }
__INLINE bool __hne(half a, half b) { return a < b || a > b; }
__INLINE bool __hlt(half a, half b) { return a < b; }
__INLINE bool __hle(half a, half b) { return a <= b; }
__INLINE bool __hgt(half a, half b) { return a > b; }
__INLINE bool __hge(half a, half b) { return a >= b; }
__INLINE bool __hisnan(half x) { return x != x; }
__INLINE int __hisinf(half x) { return __builtin_isinf_sign((float)x); }

__INLINE half atomicAdd(half *p, half x) { return __atomic_fetch_add(&p->__value, x.__value, __ATOMIC_RELAXED); }
__INLINE half2 atomicAdd(half2 *p, half2 v) { return {atomicAdd(&p->x, v.x), atomicAdd(&p->y, v.y)}; }
