// Shared by the parts of the built-in library.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define OVERLOAD __attribute__((overloadable))
#define INLINE __attribute__((overloadable, always_inline))

// Defined by ptx.cl and by host.cl.
void __shadercache_fence(void);

// Applies M(N, LOW, HIGH, ...) for each vector width, with the parts that it is built from.
#define EACH_WIDTH(M, ...)                                                                         \
    M(2, s0, s1, __VA_ARGS__)                                                                      \
    M(3, s01, s2, __VA_ARGS__)                                                                     \
    M(4, lo, hi, __VA_ARGS__)                                                                      \
    M(8, lo, hi, __VA_ARGS__)                                                                      \
    M(16, lo, hi, __VA_ARGS__)
