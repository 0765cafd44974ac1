/* An allocator for the small blocks of a persistent worker, which makes millions for one shader.
 *
 * Over many jobs, glibc's free lists scatter a job's objects across the heap. Here a slab that has
 * become empty is handed out in address order again, and nothing is locked. It stands in the shim,
 * and is no general allocator, because it may make no system call that the sandbox forbids. */
#define _GNU_SOURCE
#include "slabs.h"

#include "poison.h"
#include "single_thread.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

enum {
    STEP = 16,
    LARGEST_BLOCK = 1024,
    SIZES = LARGEST_BLOCK / STEP + 1,
    SLAB_BYTES = 32 << 10,
    SLABS = 16 << 10,
    HUGE_PAGE = 2 << 20,
};

struct slab {
    void **free_blocks;
    struct slab *next, *previous;
    /* How many frees it takes until the slab changes lists, so that a free tests one number. That is
     * 1 for a full slab, and the blocks in use for one with room. The current slab counts one more
     * than it has in use, and so stays where it is. */
    uint32_t frees_left;
    uint16_t block_bytes;
    bool is_full;
};

/* All zero until use_slabs, which sends every call to glibc. */
static char *region;
static size_t region_bytes, largest_block;

static struct slab slabs[SLABS], no_slab;
static size_t slabs_made;
static struct slab *current[SIZES], *with_room[SIZES], *empty;

void use_slabs(void) {
    if (!is_single_threaded()) return;
    const size_t bytes = (size_t)SLAB_BYTES * SLABS;
    char *mapped = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return;
    region = mapped + (HUGE_PAGE - (uintptr_t)mapped % HUGE_PAGE);
    region_bytes = bytes;
    madvise(region, bytes, MADV_HUGEPAGE);
    for (size_t size = 0; size < SIZES; size++) current[size] = &no_slab;
    largest_block = LARGEST_BLOCK;
}

static void add_to_list(struct slab *slab) {
    struct slab **first = &with_room[slab->block_bytes / STEP];
    slab->previous = NULL;
    slab->next = *first;
    if (*first) (*first)->previous = slab;
    *first = slab;
}

static void remove_from_list(struct slab *slab) {
    *(slab->previous ? &slab->previous->next : &with_room[slab->block_bytes / STEP]) = slab->next;
    if (slab->next) slab->next->previous = slab->previous;
}

/* NULL when the region is used up. */
static struct slab *fresh_slab(size_t block_bytes) {
    struct slab *slab = empty;
    if (slab) empty = slab->next;
    else if (slabs_made < SLABS) slab = &slabs[slabs_made++];
    else return NULL;
    char *start = region + (size_t)(slab - slabs) * SLAB_BYTES;
    slab->block_bytes = (uint16_t)block_bytes;
    slab->free_blocks = NULL;
    for (size_t index = SLAB_BYTES / block_bytes; index-- > 0;) {
        void **block = (void **)(start + index * block_bytes);
        *block = slab->free_blocks;
        slab->free_blocks = block;
    }
    return slab;
}

static inline void *pop(struct slab *slab) {
    void **block = slab->free_blocks;
    slab->free_blocks = *block;
    slab->frees_left++;
    __builtin_prefetch(*block, 1);
    return block;
}

static __attribute__((noinline)) void *take_from_another_slab(size_t size) {
    struct slab *slab = with_room[size];
    if (slab) remove_from_list(slab);
    else if (!(slab = fresh_slab(size * STEP))) return __libc_malloc(size * STEP);
    current[size]->is_full = true;
    current[size]->frees_left = 1;
    current[size] = slab;
    slab->frees_left++;
    return pop(slab);
}

static __attribute__((noinline)) void *take_from_glibc(size_t bytes) {
    void *block = __libc_malloc(bytes);
    if (block) poison(block, bytes);
    return block;
}

static inline void *take(size_t bytes) {
    /* Zero wraps around, and so goes to glibc too. */
    if (bytes - 1 >= largest_block) return take_from_glibc(bytes);
    size_t size = (bytes + STEP - 1) / STEP;
    return current[size]->free_blocks ? pop(current[size]) : take_from_another_slab(size);
}

/* NULL for a block of glibc's. */
static inline struct slab *slab_of(const void *block) {
    size_t offset = (uintptr_t)block - (uintptr_t)region;
    return offset < region_bytes ? &slabs[offset / SLAB_BYTES] : NULL;
}

static __attribute__((noinline)) void change_list(struct slab *slab) {
    if (slab->is_full) {
        slab->is_full = false;
        slab->frees_left = SLAB_BYTES / slab->block_bytes - 1;
        add_to_list(slab);
    } else {
        remove_from_list(slab);
        slab->next = empty;
        empty = slab;
    }
}

static inline void give_back(void *block) {
    struct slab *slab = slab_of(block);
    if (!slab) {
        __libc_free(block);
        return;
    }
    *(void **)block = slab->free_blocks;
    slab->free_blocks = block;
    if (--slab->frees_left == 0) change_list(slab);
}

EXPORT void *malloc(size_t bytes) { return take(bytes); }

EXPORT void free(void *block) { give_back(block); }

EXPORT void *realloc(void *block, size_t bytes) {
    const struct slab *slab = slab_of(block);
    if (!slab) return __libc_realloc(block, bytes);
    if (bytes <= slab->block_bytes) return block;
    void *larger = take(bytes);
    if (larger) {
        memcpy(larger, block, slab->block_bytes);
        give_back(block);
    }
    return larger;
}

/* C++'s `new` and `delete`, which saves each call two jumps. C cannot throw, so without memory the
 * process ends, and the job is run another way. */
EXPORT void *_Znwm(size_t bytes) {
    void *block = take(bytes);
    if (!block) _exit(125);
    return block;
}

EXPORT void _ZdlPv(void *block) { give_back(block); }

EXPORT void _ZdlPvm(void *block, size_t bytes) {
    (void)bytes;
    give_back(block);
}
