/* Takes back what a program did to its own global variables while it read its command line, and
 * keeps what it did later. Its next main then finds fresh options beside built tables. */
#define _GNU_SOURCE
#include "globals.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct segment {
    char *live, *at_start, *after_options;
    size_t size;
} segments[8];
static size_t count;

static char *copy_of(const struct segment *segment) {
    char *copy = malloc(segment->size);
    if (!copy) _exit(125);
    return memcpy(copy, segment->live, segment->size);
}

/* The first object is the program itself. */
static int copy_writable(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_W)) continue;
        if (count == sizeof segments / sizeof *segments) _exit(125);
        struct segment *segment = &segments[count++];
        segment->live = (char *)(object->dlpi_addr + header->p_vaddr);
        segment->size = header->p_memsz;
        segment->at_start = copy_of(segment);
    }
    return 1;
}

void remember_globals(void) { dl_iterate_phdr(copy_writable, NULL); }

void note_parsed_options(void) {
    for (size_t i = 0; i < count; i++) segments[i].after_options = copy_of(&segments[i]);
}

void forget_options(void) {
    for (struct segment *s = segments; s < segments + count && s->after_options; s++) {
        for (size_t at = 0; at < s->size; at++)
            if (s->after_options[at] != s->at_start[at]) s->live[at] = s->at_start[at];
        free(s->at_start);
        free(s->after_options);
    }
}
