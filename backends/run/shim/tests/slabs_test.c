/* Drives the allocator under other names, so that the sanitisers keep their own malloc. They watch
 * the tables and glibc's blocks. A small block is watched by filling it and reading it back. */
#define _GNU_SOURCE
#include "check.h"

#include <string.h>

static long glibc_blocks;

void *counted_malloc(size_t bytes) {
    glibc_blocks++;
    return malloc(bytes);
}

void *counted_realloc(void *block, size_t bytes) {
    glibc_blocks += !block;
    return realloc(block, bytes);
}

void counted_free(void *block) {
    glibc_blocks -= block != NULL;
    free(block);
}

#define __libc_malloc counted_malloc
#define __libc_realloc counted_realloc
#define __libc_free counted_free
#define malloc slab_malloc
#define realloc slab_realloc
#define free slab_free
#define _Znwm slab_new
#define _ZdlPv slab_delete
#define _ZdlPvm slab_delete_sized
#include "../slabs.c"

static uint32_t random_below(uint32_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % bound;
}

static void blocks_come_from_glibc_until_slabs_are_turned_on(void) {
    void *early_block = slab_malloc(24);
    CHECK(!slab_of(early_block) && glibc_blocks == 1);
    use_slabs();
    slab_free(slab_realloc(early_block, 48));
    CHECK(!slab_of(NULL));
    CHECK(glibc_blocks == 0);
}

static void every_size_is_aligned_and_has_room(void) {
    for (size_t bytes = 0; bytes <= 2 * LARGEST_BLOCK; bytes++) {
        char *block = slab_new(bytes);
        const struct slab *slab = slab_of(block);
        CHECK((uintptr_t)block % _Alignof(max_align_t) == 0);
        CHECK((slab != NULL) == (bytes >= 1 && bytes <= LARGEST_BLOCK));
        CHECK(!slab || (slab->block_bytes >= bytes && slab_of(block + bytes - 1) == slab));
        slab_delete_sized(block, bytes);
    }
}

struct held {
    unsigned char *block, mark;
    size_t bytes;
};

static bool holds_mark(const struct held *held, size_t bytes) {
    for (size_t i = 0; i < bytes && i < held->bytes; i++)
        if (held->block[i] != held->mark) return false;
    return true;
}

static void random_use_keeps_every_block_intact_and_loses_none(void) {
    enum { HELD = 6000 };
    static struct held held[HELD];
    for (int step = 0; step < 150000; step++) {
        struct held *one = &held[random_below(HELD)];
        CHECK(holds_mark(one, one->bytes));
        /* The sizes drift, so that slabs become empty and are reused for other sizes. */
        const size_t bytes = 1 + (step / 15000 * 250 + random_below(80)) % 1200;
        if (random_below(2)) {
            one->block = slab_realloc(one->block, bytes);
            CHECK(holds_mark(one, bytes));
        } else {
            slab_free(one->block);
            one->block = slab_malloc(bytes);
        }
        one->bytes = bytes;
        one->mark = (unsigned char)step;
        memset(one->block, one->mark, bytes);
    }
    for (struct held *one = held; one < held + HELD; one++) slab_delete(one->block);
    size_t accounted = 0;
    for (const struct slab *slab = empty; slab; slab = slab->next) accounted++;
    for (size_t size = 0; size < SIZES; size++) {
        CHECK(!with_room[size] && (current[size] == &no_slab || current[size]->frees_left == 1));
        accounted += current[size] != &no_slab;
    }
    CHECK(accounted == slabs_made && glibc_blocks == 0);
}

static void a_repeated_job_takes_no_further_slab(void) {
    enum { BLOCKS = 20000 };
    static void *blocks[BLOCKS];
    size_t after_first = 0;
    for (int job = 0; job < 4; job++) {
        for (int i = 0; i < BLOCKS; i++) blocks[i] = slab_malloc(1000);
        for (int i = 0; i < BLOCKS; i++) slab_free(blocks[i * 7 % BLOCKS]);
        if (job == 0) after_first = slabs_made;
    }
    CHECK(slabs_made == after_first);
}

static void glibc_takes_over_when_the_region_is_used_up(void) {
    enum { BLOCKS = 3 * SLAB_BYTES / LARGEST_BLOCK };
    void *blocks[BLOCKS];
    empty = NULL;
    slabs_made = SLABS - 1;
    for (int i = 0; i < BLOCKS; i++) blocks[i] = memset(slab_malloc(LARGEST_BLOCK), i, LARGEST_BLOCK);
    CHECK(!slabs[SLABS - 1].free_blocks && glibc_blocks == BLOCKS / 3);
    for (int i = 0; i < BLOCKS; i++) slab_free(blocks[i]);
    CHECK(glibc_blocks == 0);
}

static void computing_with_a_half_written_double_is_noticed(void) {
    volatile union {
        int integer;
        double real;
    } *value = slab_malloc(8192);
    volatile float result;
    clear_suspect_flags();
    value[1].real = 0.1;
    result = (float)value[1].real;
    CHECK(!has_suspect_flags());
    value[2].integer = 0;
    result = (float)value[2].real;
    CHECK(has_suspect_flags());
    (void)result;
    slab_free((void *)value);
}

int main(void) {
    blocks_come_from_glibc_until_slabs_are_turned_on();
    every_size_is_aligned_and_has_room();
    random_use_keeps_every_block_intact_and_loses_none();
    a_repeated_job_takes_no_further_slab();
    computing_with_a_half_written_double_is_noticed();
    glibc_takes_over_when_the_region_is_used_up();
}
