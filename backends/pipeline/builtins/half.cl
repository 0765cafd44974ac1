// cl_khr_fp16. Arithmetic is done in float, which holds every half and rounds it well enough.
#include "common.h"

#define EACH_SIZE(M, ...) M(, , , __VA_ARGS__) EACH_WIDTH(M, __VA_ARGS__)

static INLINE float up(half x) { return x; }
static INLINE half down(float x) { return x; }
#define CASTS(N, ...)                                                                              \
    static INLINE float##N up(half##N x) { return __builtin_convertvector(x, float##N); }          \
    static INLINE half##N down(float##N x) { return __builtin_convertvector(x, half##N); }
EACH_WIDTH(CASTS)

#define UNARY(N, LOW, HIGH, F) OVERLOAD half##N F(half##N x) { return down(F(up(x))); }
#define BINARY(N, LOW, HIGH, F)                                                                    \
    OVERLOAD half##N F(half##N x, half##N y) { return down(F(up(x), up(y))); }
#define TERNARY(N, LOW, HIGH, F)                                                                   \
    OVERLOAD half##N F(half##N x, half##N y, half##N z) { return down(F(up(x), up(y), up(z))); }
#define WITH_INT(N, LOW, HIGH, F) OVERLOAD half##N F(half##N x, int##N n) { return down(F(up(x), n)); }
#define ALL(M, A, B, C, D) EACH_SIZE(M, A) EACH_SIZE(M, B) EACH_SIZE(M, C) EACH_SIZE(M, D)
ALL(UNARY, acos, acosh, acospi, asin)
ALL(UNARY, asinh, asinpi, atan, atanh)
ALL(UNARY, atanpi, cbrt, ceil, cos)
ALL(UNARY, cosh, cospi, erf, erfc)
ALL(UNARY, exp, exp2, exp10, expm1)
ALL(UNARY, fabs, floor, lgamma, log)
ALL(UNARY, log2, log10, log1p, logb)
ALL(UNARY, rint, round, rsqrt, sin)
ALL(UNARY, sinh, sinpi, sqrt, tan)
ALL(UNARY, tanh, tanpi, tgamma, trunc)
EACH_SIZE(UNARY, degrees) EACH_SIZE(UNARY, radians) EACH_SIZE(UNARY, sign)
ALL(BINARY, atan2, atan2pi, copysign, fdim)
ALL(BINARY, fmax, fmin, fmod, hypot)
ALL(BINARY, maxmag, minmag, pow, powr)
ALL(BINARY, remainder, max, min, step)
ALL(TERNARY, mad, clamp, mix, smoothstep)
EACH_SIZE(WITH_INT, ldexp) EACH_SIZE(WITH_INT, pown) EACH_SIZE(WITH_INT, rootn)

#define EXACT(N, ...)                                                                              \
    OVERLOAD half##N fma(half##N x, half##N y, half##N z) { return __builtin_elementwise_fma(x, y, z); } \
    OVERLOAD int##N ilogb(half##N x) { return ilogb(up(x)); }                                      \
    OVERLOAD half##N bitselect(half##N a, half##N b, half##N c) {                                  \
        return as_half##N(bitselect(as_short##N(a), as_short##N(b), as_short##N(c)));              \
    }                                                                                              \
    OVERLOAD half##N select(half##N a, half##N b, short##N c) { return c ? b : a; }                \
    OVERLOAD half##N select(half##N a, half##N b, ushort##N c) { return as_short##N(c) ? b : a; }
EACH_SIZE(EXACT)

#define WITH_SCALARS(N, ...)                                                                       \
    OVERLOAD half##N fmax(half##N x, half y) { return fmax(x, (half##N)y); }                       \
    OVERLOAD half##N fmin(half##N x, half y) { return fmin(x, (half##N)y); }                       \
    OVERLOAD half##N max(half##N x, half y) { return max(x, (half##N)y); }                         \
    OVERLOAD half##N min(half##N x, half y) { return min(x, (half##N)y); }                         \
    OVERLOAD half##N ldexp(half##N x, int n) { return ldexp(x, (int##N)n); }                       \
    OVERLOAD half##N step(half edge, half##N x) { return step((half##N)edge, x); }                 \
    OVERLOAD half##N clamp(half##N x, half a, half b) { return clamp(x, (half##N)a, (half##N)b); } \
    OVERLOAD half##N mix(half##N x, half##N y, half a) { return mix(x, y, (half##N)a); }           \
    OVERLOAD half##N smoothstep(half a, half b, half##N x) { return smoothstep((half##N)a, (half##N)b, x); }
EACH_WIDTH(WITH_SCALARS)

#define GEOMETRY(N)                                                                                \
    OVERLOAD half dot(half##N x, half##N y) { return dot(up(x), up(y)); }                          \
    OVERLOAD half length(half##N x) { return length(up(x)); }                                      \
    OVERLOAD half distance(half##N x, half##N y) { return distance(up(x), up(y)); }                \
    UNARY(N, , , normalize)
GEOMETRY() GEOMETRY(2) GEOMETRY(3) GEOMETRY(4)
BINARY(3, , , cross) BINARY(4, , , cross)

// A comparison gives 1 for a scalar and -1 for a vector, as these functions must.
#define TESTS(R, H)                                                                                \
    OVERLOAD R isequal(H x, H y) { return x == y; }                                                \
    OVERLOAD R isnotequal(H x, H y) { return x != y; }                                             \
    OVERLOAD R isgreater(H x, H y) { return x > y; }                                               \
    OVERLOAD R isgreaterequal(H x, H y) { return x >= y; }                                         \
    OVERLOAD R isless(H x, H y) { return x < y; }                                                  \
    OVERLOAD R islessequal(H x, H y) { return x <= y; }                                            \
    OVERLOAD R islessgreater(H x, H y) { return x < y || x > y; }                                  \
    OVERLOAD R isordered(H x, H y) { return x == x && y == y; }                                    \
    OVERLOAD R isunordered(H x, H y) { return x != x || y != y; }                                  \
    OVERLOAD R isnan(H x) { return x != x; }                                                       \
    OVERLOAD R isinf(H x) { return fabs(x) > HALF_MAX; }                                           \
    OVERLOAD R isfinite(H x) { return fabs(x) <= HALF_MAX; }                                       \
    OVERLOAD R isnormal(H x) { return fabs(x) >= HALF_MIN && fabs(x) <= HALF_MAX; }                \
    OVERLOAD R signbit(H x) { return copysign((H)1, x) < (H)0; }
#define VECTOR_TESTS(N, ...) TESTS(short##N, half##N)
TESTS(int, half)
EACH_WIDTH(VECTOR_TESTS)

// These only move bits, so the functions for ushort do the work.
#define LOAD(N, SPACE)                                                                             \
    OVERLOAD half##N vload##N(size_t i, const SPACE half *p) {                                     \
        return as_half##N(vload##N(i, (const SPACE ushort *)p));                                   \
    }
#define STORE(N, SPACE)                                                                            \
    OVERLOAD void vstore##N(half##N x, size_t i, SPACE half *p) {                                  \
        vstore##N(as_ushort##N(x), i, (SPACE ushort *)p);                                          \
    }
#define MEMORY(N, ...)                                                                             \
    LOAD(N, generic) LOAD(N, constant) STORE(N, generic) NAMED_SPACE(N, global) NAMED_SPACE(N, local)
#define NAMED_SPACE(N, SPACE) LOAD(N, SPACE) STORE(N, SPACE)
EACH_WIDTH(MEMORY)

#define SHUFFLE(M, N)                                                                              \
    OVERLOAD half##N shuffle(half##M x, ushort##N mask) {                                          \
        return as_half##N(shuffle(as_ushort##M(x), mask));                                         \
    }                                                                                              \
    OVERLOAD half##N shuffle2(half##M x, half##M y, ushort##N mask) {                              \
        return as_half##N(shuffle2(as_ushort##M(x), as_ushort##M(y), mask));                       \
    }
#define SHUFFLES(M) SHUFFLE(M, 2) SHUFFLE(M, 4) SHUFFLE(M, 8) SHUFFLE(M, 16)
SHUFFLES(2) SHUFFLES(4) SHUFFLES(8) SHUFFLES(16)

// Conversions with the default rounding, and to integers with saturation.
OVERLOAD half convert_half(half x) { return x; }
#define SCALAR_FROM(T) OVERLOAD half convert_half(T x) { return x; }
#define VECTOR_FROM(N, LOW, HIGH, T)                                                               \
    OVERLOAD half##N convert_half##N(T##N x) { return __builtin_convertvector(x, half##N); }
#define TO(N, LOW, HIGH, T, MODE)                                                                  \
    OVERLOAD T##N convert_##T##N##MODE(half##N x) { return convert_##T##N##MODE(up(x)); }
#define CONVERT(T) SCALAR_FROM(T) EACH_WIDTH(VECTOR_FROM, T) EACH_SIZE(TO, T, )
#define CONVERT_INTEGER(T) CONVERT(T) EACH_SIZE(TO, T, _sat)
EACH_WIDTH(VECTOR_FROM, half)
CONVERT(float) CONVERT(double)
CONVERT_INTEGER(char) CONVERT_INTEGER(uchar) CONVERT_INTEGER(short) CONVERT_INTEGER(ushort)
CONVERT_INTEGER(int) CONVERT_INTEGER(uint) CONVERT_INTEGER(long) CONVERT_INTEGER(ulong)
