// assert() for kernels, which --assert turns on.
#undef assert
#define __SHADERCACHE_TEXT(x) #x
#define __SHADERCACHE_LINE(x) __SHADERCACHE_TEXT(x)

#if !FLOOR_ASSERT
#define assert(condition) ((void)0)
#elif defined __CUDA__
#define assert(condition)                                                                          \
    ((condition) ? (void)0 : __assertfail(#condition, __FILE_NAME__, __LINE__, __func__, 1))
#else
// SPIR and SPIR-V have no way to stop a kernel.
#ifdef FLOOR_COMPUTE_OPENCL
#define __SHADERCACHE_STOP (void)0
#else
#define __SHADERCACHE_STOP __builtin_trap()
#endif
#define assert(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : ((void)printf("%s:" __SHADERCACHE_LINE(__LINE__) ": assertion failed: %s\n",    \
                                 __FILE_NAME__, #condition),                                       \
                    __SHADERCACHE_STOP))
#endif
