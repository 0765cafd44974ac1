/* Stands in for glslc, which cannot be made to crash or hang on request. It copies its source to
 * its output, unless the source starts with one of the words below. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int runs;

int main(int count, char **arguments) {
    const char *source = "", *output = "a.spv";
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "-o") == 0) output = arguments[++i];
        else if (arguments[i][0] != '-') source = arguments[i];
    }
    char text[64] = "";
    FILE *file = fopen(source, "r");
    if (!file) return 1;
    if (!fgets(text, sizeof text, file)) text[0] = '\0';
    fclose(file);
    if (strcmp(text, "crash") == 0) abort();
    while (strcmp(text, "hang") == 0) runs = runs % 2 + 1;
    while (strcmp(text, "babble") == 0) printf("%4096s\n", text);
    while (strcmp(text, "gorge") == 0) {
        static char *volatile eaten;
        eaten = memset(malloc(1 << 20), 1, 1 << 20);
        (void)eaten;
    }
    if (strcmp(text, "slow") == 0) {
        /* A job of a persistent worker may not sleep. */
        struct timespec started, now;
        clock_gettime(CLOCK_MONOTONIC, &started);
        do clock_gettime(CLOCK_MONOTONIC, &now);
        while ((now.tv_sec - started.tv_sec) * 1000 + (now.tv_nsec - started.tv_nsec) / 1000000 < 600);
    }
    if (strcmp(text, "peek") == 0) strcpy(text, access("flag", F_OK) == 0 ? "flag" : "no flag");
    if (strcmp(text, "leak") == 0) {
        static char *volatile leaked;
        leaked = memset(malloc(40 << 20), 1, 40 << 20);
        (void)leaked;
    }
    file = fopen(output, "w");
    if (!file) return 1;
    fputs(text, file);
#ifdef KEEPS_STATE
    fprintf(file, " %d", ++runs);
#endif
    return fclose(file);
}
