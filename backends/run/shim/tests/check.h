#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                \
    do {                                                                \
        if (!(condition)) {                                             \
            fprintf(stderr, "line %d: not %s\n", __LINE__, #condition); \
            abort();                                                    \
        }                                                               \
    } while (0)
