/* Notices when a compiler computes with memory that it never wrote.
 *
 * With only GL_EXT_shader_16bit_storage, glslang folds float16_t(0) by reading an integer as a
 * double, whose upper half is whatever lay in its pool. What a new process finds there cannot be
 * known, so such a job has to run in one. Fresh pools are filled with signalling NaNs. The
 * processor notes any use of one in a sticky flag, whatever the optimiser makes of the value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <wchar.h>

/* glslang's pools are made of blocks in this range of sizes. */
enum { SMALLEST_POISONED = 4 << 10, LARGEST_POISONED = 16 << 10 };

/* As the upper half of a double, this makes a signalling NaN. */
enum { POISON = 0x7ff4a3e7 };

static inline void poison(void *block, size_t bytes) {
    if (bytes >= SMALLEST_POISONED && bytes <= LARGEST_POISONED) wmemset(block, POISON, bytes / sizeof(wchar_t));
}

/* <fenv.h> would load libm into a compiler that does not use it. */
#if defined(__x86_64__)
enum { INVALID = 1 << 0, UNDERFLOW = 1 << 4 };
static inline uint64_t float_flags(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_flags(uint64_t flags) { __builtin_ia32_ldmxcsr((unsigned)flags); }
#else
enum { INVALID = 1 << 0, UNDERFLOW = 1 << 3 };
static inline uint64_t float_flags(void) {
    uint64_t flags = 0;
    __asm__ volatile("mrs %0, fpsr" : "=r"(flags));
    return flags;
}
static inline void set_float_flags(uint64_t flags) { __asm__ volatile("msr fpsr, %0" : : "r"(flags)); }
#endif

/* A half that came from the stack is mostly zero or part of a pointer, and then underflows. */
enum { SUSPECT_FLAGS = INVALID | UNDERFLOW };

static inline void clear_suspect_flags(void) { set_float_flags(float_flags() & ~(uint64_t)SUSPECT_FLAGS); }

/* A shader that folds 0.0 / 0.0 sets a flag too, which only costs it time. */
static inline bool has_suspect_flags(void) { return float_flags() & SUSPECT_FLAGS; }
