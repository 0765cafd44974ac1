// Integer types for CUDA, which sees no C library.
#pragma once
#pragma clang system_header

#define __INTEGERS(BITS)                                                                           \
    typedef __INT##BITS##_TYPE__ int##BITS##_t;                                                    \
    typedef __UINT##BITS##_TYPE__ uint##BITS##_t;
__INTEGERS(8) __INTEGERS(16) __INTEGERS(32) __INTEGERS(64)
typedef __INTPTR_TYPE__ intptr_t, ptrdiff_t;
typedef __UINTPTR_TYPE__ uintptr_t;

#define INT8_MAX __INT8_MAX__
#define INT8_MIN (-INT8_MAX - 1)
#define UINT8_MAX __UINT8_MAX__
#define INT16_MAX __INT16_MAX__
#define INT16_MIN (-INT16_MAX - 1)
#define UINT16_MAX __UINT16_MAX__
#define INT32_MAX __INT32_MAX__
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX __UINT32_MAX__
#define INT64_MAX __INT64_MAX__
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX __UINT64_MAX__
#define INTPTR_MAX __INTPTR_MAX__
#define INTPTR_MIN (-INTPTR_MAX - 1)
#define UINTPTR_MAX __UINTPTR_MAX__
#define SIZE_MAX __SIZE_MAX__
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##L
#define UINT64_C(value) value##UL
