/* run_kernels BINARY KERNEL...: runs kernels of tests/occ/suite.cl, and prints a line for each.
 * With -DOPENCL the binary is SPIR-V; otherwise it is a shared library made of a host object. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 32, GROUP = 8 };

static _Alignas(128) int in[ITEMS], out[ITEMS];

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "cannot %s\n", what);
    exit(1);
}

#ifdef OPENCL
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static cl_context context;
static cl_command_queue queue;
static cl_program program;

static void load(const char *path) {
    static char module[1 << 20];
    FILE *file = fopen(path, "rb");
    require(file != NULL, "open the module");
    size_t size = fread(module, 1, sizeof module, file);
    fclose(file);
    cl_platform_id platform;
    cl_device_id device;
    require(clGetPlatformIDs(1, &platform, NULL) == 0, "find a platform");
    require(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == 0, "find a device");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    program = clCreateProgramWithIL(context, module, size, NULL);
    require(clBuildProgram(program, 0, NULL, NULL, NULL, NULL) == 0, "build the program");
}

static void run(const char *name) {
    const size_t items = ITEMS, group = GROUP;
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, NULL),
                        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof in, in, NULL)};
    for (cl_uint i = 0; i < 2; i++) clSetKernelArg(kernel, i, sizeof *buffers, &buffers[i]);
    clSetKernelArg(kernel, 2, GROUP * sizeof(int), NULL);
    require(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL) == 0, name);
    require(clEnqueueReadBuffer(queue, buffers[0], 1, 0, sizeof out, out, 0, NULL, NULL) == 0, name);
}
#else
#include "../../examples/kernels/shadercache_host.c"
#include <dlfcn.h>

static void *library;

static void load(const char *path) {
    library = dlopen(path, RTLD_NOW);
    require(library != NULL, "load the library");
}

static void run(const char *name) {
    static int scratch[GROUP];
    int *buffers[] = {out, in, scratch};
    void *arguments[] = {&buffers[0], &buffers[1], &buffers[2]};
    struct shadercache_work_item range = {
        .work_dim = 1, .num_groups = {ITEMS / GROUP, 1, 1}, .local_size = {GROUP, 1, 1}};
    shadercache_kernel *kernel = (shadercache_kernel *)dlsym(library, name);
    require(kernel && shadercache_launch(kernel, arguments, &range) == 0, name);
}
#endif

int main(int count, char **words) {
    require(count > 1, "do without a binary");
    load(words[1]);
    for (int word = 2; word < count; word++) {
        for (int i = 0; i < ITEMS; i++) in[i] = i * 7 - 100;
        memset(out, 0, sizeof out);
        run(words[word]);
        for (int i = 0; i < ITEMS; i++) printf("%d%c", out[i], i + 1 < ITEMS ? ' ' : '\n');
    }
    return 0;
}
