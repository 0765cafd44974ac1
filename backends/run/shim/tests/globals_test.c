/* Stands for a compiler that keeps options and tables in globals. As in a worker, globals.c is in a
 * library of its own. */
#include "../globals.h"
#include "check.h"

#include <stdbool.h>
#include <string.h>

int level = 2;
const char *target;
char large_option[1 << 16];
int *table;
struct {
    bool is_verbose, has_table;
} neighbours;

int main(int count, char **arguments) {
    /* With an argument, the compiler gets to its tables without opening the options file. */
    const bool notes_options = count == 1;
    remember_globals();
    level = 3;
    target = arguments[0];
    memset(large_option, 'x', sizeof large_option);
    neighbours.is_verbose = true;
    if (notes_options) note_parsed_options();

    table = calloc(1, sizeof *table);
    CHECK(table);
    *table = 7;
    neighbours.has_table = true;
    forget_options();

    CHECK(*table == 7 && neighbours.has_table);
    if (notes_options) {
        CHECK(level == 2 && !target && !neighbours.is_verbose);
        CHECK(!memchr(large_option, 'x', sizeof large_option));
    } else {
        CHECK(level == 3 && target && neighbours.is_verbose);
    }
    free(table);
}
