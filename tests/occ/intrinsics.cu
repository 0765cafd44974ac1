#include <cuda_fp16.h>

extern "C" __global__ void integers(int *o, unsigned *u, long long *l) {
    o[0] = __umul24(u[0], u[1]) + __mul24(o[1], o[2]) + __mulhi(o[3], o[4]) + __sad(o[5], o[6], u[2]);
    o[1] = __dp4a(o[7], o[8], o[9]) + __vsubss4(u[3], u[4]) + __vcmpeq2(u[5], u[6]) + __clzll(l[1]);
    l[0] = clock64() + clock() + __umul64hi(l[2], l[3]) + make_longlong2(l[4], 1).x;
    u[0] = __match_any_sync(__activemask(), l[5]) + __reduce_min_sync(~0u, u[7]);
    atomicAdd_block(o, __syncthreads_count(o[10]) + __isShared(o));
}

extern "C" __global__ void reals(float *f, double *d, int *o) {
    o[0] = __float2int_rd(f[0]) + __double2hiint(d[0]) + lroundf(f[1]);
    f[0] = __fmaf_ru(f[1], f[2], f[3]) + __fdiv_rz(f[4], f[5]) + __ull2float_rn(o[1]);
    d[0] = __dmul_rd(d[1], d[2]) + frexp(d[3], o + 2) + ldexpf(f[6], o[3]) + nextafterf(f[7], 0);
    sincosf(f[8], f + 9, f + 10);
}

extern "C" __global__ void halves(half *h, half2 *v, float *f) {
    h[0] = __hfma(h[1], h[2], h[3]) * __float2half(f[0]) + hsqrt(-h[4]);
    v[0] = __hadd2(v[1], __floats2half2_rn(f[1], f[2]));
    f[0] = __half2float(__shfl_down_sync(~0u, h[5], 1)) + __low2float(v[2]) + (h[6] < h[7]);
    atomicAdd(h + 8, h[9]);
}
