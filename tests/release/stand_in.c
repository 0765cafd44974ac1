/* A compiler whose bytes are the same on every machine, so that its keys are too. It needs no
 * library. `fixtures/stand-in` was built from this file, and must not be built again:
 *
 *   cc -Os -static -nostdlib -ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables \
 *      -s -Wl,-z,noseparate-code,--build-id=none stand_in.c -o fixtures/stand-in
 *
 * It prints its arguments, with a hash after each that names a file, and follows #include lines.
 * Its outputs are a SPIR-V module that holds a hash of all that, and the text of each #emit line.
 * An input that is real SPIR-V is passed on unchanged. Lines that start with // count for nothing.
 */

enum { READ = 0, WRITE = 1, OPEN = 2, CLOSE = 3, EXIT = 231, CREATE = 01101, AT_EXECFN = 31 };
enum { ROOM = 1 << 18, MAGIC = 0x07230203, EMPTY_HASH = 5381 };

struct text {
    long length;
    char bytes[ROOM];
};

static struct text printed, emitted, module, dependencies, nothing, files[4];
static const char *folders[16];
static int folder_count;
static unsigned total = EMPTY_HASH;

static long call(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

/* What follows the prefix, or 0. */
static const char *after(const char *word, const char *prefix) {
    while (*prefix)
        if (*word++ != *prefix++) return 0;
    return word;
}

static int is(const char *word, const char *other) {
    const char *rest = after(word, other);
    return rest && !*rest;
}

static const char *file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/') name = path + 1;
    return name;
}

static void add_bytes(struct text *text, const void *bytes, long count) {
    for (long at = 0; at < count; at++) text->bytes[text->length++] = ((const char *)bytes)[at];
    text->bytes[text->length] = 0;
}

static void add_until(struct text *text, const char *word, char end) {
    for (; *word && *word != end; word++) add_bytes(text, word, 1);
}

static void add(struct text *text, const char *word) { add_until(text, word, 0); }

static void mix(const char *word) {
    for (; *word; word++) total = total * 33 + (unsigned char)*word;
}

static int load(const char *path, struct text *text) {
    long file = call(OPEN, (long)path, 0, 0);
    if (file < 0) return 0;
    text->length = call(READ, file, (long)text->bytes, ROOM - 1);
    call(CLOSE, file, 0, 0);
    if (text->length < 0) return 0;
    text->bytes[text->length] = 0;
    return 1;
}

static void save(const char *path, const char *prefix, long length, const struct text *text) {
    long file = call(OPEN, (long)path, CREATE, 0666);
    call(WRITE, file, (long)prefix, length);
    call(WRITE, file, (long)text->bytes, text->length);
    call(CLOSE, file, 0, 0);
}

static int compile(const char *path, int depth);

/* `name` starts with its quote or bracket. */
static void include(const char *from, const char *name, int depth) {
    for (int index = *name == '"' ? -1 : 0; index < folder_count; index++) {
        char path[512], *end = path;
        const char *folder = index < 0 ? from : folders[index];
        while (index < 0 ? folder < file_name(from) : *folder != 0) *end++ = *folder++;
        if (index >= 0) *end++ = '/';
        for (const char *at = name + 1; *at != '"' && *at != '>'; at++) *end++ = *at;
        *end = 0;
        if (compile(path, depth + 1)) return;
    }
}

static int compile(const char *path, int depth) {
    struct text *file = &files[depth];
    if (depth == 3 || !load(path, file)) return 0;
    add(&dependencies, " ");
    add(&dependencies, path);
    const unsigned *words = (const void *)file->bytes;
    if (file->length > 20 && words[0] == MAGIC && words[2] != 0)
        add_bytes(&module, file->bytes, file->length);
    unsigned hash = EMPTY_HASH;
    int is_comment = 0;
    for (long at = 0; at < file->length; at++) {
        const char *rest = file->bytes + at;
        if (at == 0 || rest[-1] == '\n') {
            is_comment = after(rest, "//") != 0;
            if (after(rest, "#include ")) include(path, rest + 9, depth);
            if (after(rest, "#emit ")) add_until(&emitted, rest + 6, '\n');
        }
        if (!is_comment) hash = hash * 33 + (unsigned char)*rest;
    }
    char digits[10] = "=";
    for (int at = 0; at < 8; at++) digits[at + 1] = "0123456789abcdef"[hash >> 4 * at & 15];
    mix(digits);
    add(&printed, " ");
    add(&printed, path);
    add(&printed, digits);
    return 1;
}

static int names_output(const char *flag) {
    static const char *const flags[] = {"-o", "-Fo", "--output", "--bitcode", "--assembly",
                                        "--object", "--strings", 0};
    for (const char *const *each = flags; *each; each++)
        if (is(flag, *each)) return 1;
    return 0;
}

static int looks_like_path(const char *word) {
    if (*word == '-' || *word == '+') return 0;
    for (word = file_name(word); *word; word++)
        if (*word == '.' && word[1] >= 'a') return 1;
    return 0;
}

static void make_module(void) {
    do add_bytes(&emitted, "", 1);
    while (emitted.length % 4);
    const unsigned source_extension = (unsigned)(emitted.length / 4 + 2) << 16 | 4;
    const unsigned head[] = {MAGIC, 0x10000, 0, 1, 0, source_extension, total};
    add_bytes(&module, head, sizeof head);
    add_bytes(&module, emitted.bytes, emitted.length);
}

static void run(const char *name, char **args) {
    const char *outputs[8], *depfile = 0;
    int output_count = 0, debug = 0;
    for (char **arg = args; *arg; arg++) {
        if (after(*arg, "-I")) folders[folder_count++] = is(*arg, "-I") ? arg[1] : *arg + 2;
        if (is(*arg, "-isystem")) folders[folder_count++] = arg[1];
        if (is(*arg, "-version")) call(WRITE, 1, (long)"LLVM version 15.0.0\n", 20);
        debug |= is(*arg, "-g");
    }
    add(&printed, name);
    for (char **arg = args; *arg; arg++) {
        const char *word = *arg;
        if (is(word, "-I")) arg++;
        if (after(word, "-I")) continue;
        if ((after(word, "/.shadercache/") || looks_like_path(word)) && compile(word, 0)) {
            if (debug) add(&emitted, word);
            continue;
        }
        mix(word);
        add(&printed, " ");
        add(&printed, word);
        if (names_output(word)) outputs[output_count++] = *++arg;
        if (is(word, "--functions")) save(*++arg, "\0\0\0", 4, &nothing);
        if (is(word, "-MF")) depfile = *++arg;
        if (is(word, "-main-file-name")) mix(*++arg);
    }
    add(&printed, "\n");
    call(WRITE, 2, (long)printed.bytes, printed.length);
    if (!module.length) make_module();
    for (int index = 0; index < output_count; index++)
        save(outputs[index], "MTLB", is(name, "metal") ? 4 : 0, &module);
    if (depfile && output_count) {
        printed.length = 0;
        add(&printed, outputs[0]);
        add(&printed, ":");
        add(&dependencies, "\n");
        save(depfile, printed.bytes, printed.length, &dependencies);
    }
}

/* For --version it loads a library, if there is one: its own path with ".so" after it. */
__attribute__((used)) static void start(char **stack) {
    char **args = stack + 1, **at = args;
    while (*at++) {}
    while (*at++) {}
    while ((long)*at != AT_EXECFN) at += 2;
    add(&printed, at[1]);
    add(&printed, ".so");
    if (args[1] && is(args[1], "--version")) load(printed.bytes, &files[0]);
    printed.length = 0;
    run(file_name(at[1]), args + 1);
    call(EXIT, 0, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall start");
