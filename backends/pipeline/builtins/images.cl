// Images, sampled in software. CUDA's texture objects fix their sampler when they are made, and
// OpenCL's kernels choose one at each read. docs/host-abi.md describes the descriptor.
#include "common.h"

typedef struct {
    global uchar *data;
    ulong row_pitch, slice_pitch;
    int width, height, depth; // An array's layers are the dimension after its last.
    uint channel_order, channel_type;
} Image;

#define IMAGE(handle) __builtin_astype(handle, global const Image *)
#define BITS(sampler) (uint)(ulong) __builtin_astype(sampler, constant void *)
#define ADDRESSING 0xe

constant void *__translate_sampler_initializer(int bits) { return (constant void *)(ulong)bits; }

// For each stored channel, from the lowest digit up, the component that it holds, counted from 1.
static uint channels(global const Image *image) {
    switch (image->channel_order) {
    case CLK_A: return 0x4;
    case CLK_RG: return 0x21;
    case CLK_RA: return 0x41;
    case CLK_RGBA: return 0x4321;
    case CLK_BGRA: return 0x4123;
    case CLK_ARGB: return 0x3214;
    case CLK_ABGR: return 0x1234;
    default: return 0x1;
    }
}

static uint channel_size(uint type) {
    switch (type) {
    case CLK_SNORM_INT8: case CLK_UNORM_INT8: case CLK_SIGNED_INT8: case CLK_UNSIGNED_INT8: return 1;
    case CLK_SIGNED_INT32: case CLK_UNSIGNED_INT32: case CLK_FLOAT: return 4;
    default: return 2;
    }
}

static global uchar *locate(global const Image *image, int4 at) {
    uint size = channel_size(image->channel_type) * ((35 - clz(channels(image))) / 4);
    return image->data + at.z * image->slice_pitch + at.y * image->row_pitch + (ulong)at.x * size;
}

// Channels travel as 32 bits: a float for the normalised and floating types, else an integer.
static uint load_channel(global uchar *p, uint type) {
    switch (type) {
    case CLK_UNORM_INT8: return as_uint(*p / 255.0f);
    case CLK_UNORM_INT16: return as_uint(*(global ushort *)p / 65535.0f);
    case CLK_SNORM_INT8: return as_uint(max(*(global char *)p / 127.0f, -1.0f));
    case CLK_SNORM_INT16: return as_uint(max(*(global short *)p / 32767.0f, -1.0f));
    case CLK_HALF_FLOAT: return as_uint((float)*(global half *)p);
    case CLK_SIGNED_INT8: return *(global char *)p;
    case CLK_SIGNED_INT16: return *(global short *)p;
    case CLK_UNSIGNED_INT8: return *p;
    case CLK_UNSIGNED_INT16: return *(global ushort *)p;
    default: return *(global uint *)p;
    }
}

static void store_channel(global uchar *p, uint type, uint bits) {
    float value = as_float(bits);
    switch (type) {
    case CLK_UNORM_INT8: *p = convert_uchar_sat_rte(value * 255.0f); break;
    case CLK_UNORM_INT16: *(global ushort *)p = convert_ushort_sat_rte(value * 65535.0f); break;
    case CLK_SNORM_INT8: *(global char *)p = convert_char_sat_rte(value * 127.0f); break;
    case CLK_SNORM_INT16: *(global short *)p = convert_short_sat_rte(value * 32767.0f); break;
    case CLK_HALF_FLOAT: *(global half *)p = value; break;
    case CLK_SIGNED_INT8: *(global char *)p = convert_char_sat((int)bits); break;
    case CLK_SIGNED_INT16: *(global short *)p = convert_short_sat((int)bits); break;
    case CLK_UNSIGNED_INT8: *p = convert_uchar_sat(bits); break;
    case CLK_UNSIGNED_INT16: *(global ushort *)p = convert_ushort_sat(bits); break;
    default: *(global uint *)p = bits;
    }
}

static int4 extent(global const Image *image) {
    return (int4)(image->width, image->height, image->depth, 1);
}

static bool is_inside(global const Image *image, int4 at) {
    return all(at >= 0 && at < extent(image));
}

// Outside the image it is the border colour. `one` is 1 in the type that is read.
static __attribute__((noinline)) uint4 texel(global const Image *image, int4 at, uint one) {
    uint4 color = (uint4)(0, 0, 0, one);
    bool inside = is_inside(image, at);
    global uchar *p = locate(image, at);
    for (uint rest = channels(image); rest; rest >>= 4, p += channel_size(image->channel_type))
        color[(rest & 15) - 1] = inside ? load_channel(p, image->channel_type) : 0;
    if (image->channel_order == CLK_INTENSITY) return color.xxxx;
    return image->channel_order == CLK_LUMINANCE ? color.xxxw : color;
}

static __attribute__((noinline)) void write(global const Image *image, int4 at, uint4 color) {
    if (!is_inside(image, at)) return;
    global uchar *p = locate(image, at);
    for (uint rest = channels(image); rest; rest >>= 4, p += channel_size(image->channel_type))
        store_channel(p, image->channel_type, color[(rest & 15) - 1]);
}

// `spatial` is -1 for each sampled dimension. Any other is a layer, which is clamped.
static uint4 addressed(global const Image *image, uint sampler, int4 spatial, int4 at, uint one) {
    int4 size = extent(image), clamped = clamp(at, (int4)0, size - 1), placed = clamped;
    if ((sampler & ADDRESSING) == CLK_ADDRESS_REPEAT) placed = (at % size + size) % size;
    if ((sampler & ADDRESSING) == CLK_ADDRESS_CLAMP) placed = at;
    return texel(image, spatial ? placed : clamped, one);
}

static uint4 sampled(global const Image *image, uint sampler, int4 spatial, float4 at, uint one) {
    float4 u = at;
    if ((sampler & ADDRESSING) == CLK_ADDRESS_REPEAT) u -= floor(u);
    if ((sampler & ADDRESSING) == CLK_ADDRESS_MIRRORED_REPEAT) u = fabs(u - 2 * rint(u / 2));
    if (sampler & CLK_NORMALIZED_COORDS_TRUE) u *= convert_float4(extent(image));
    bool linear = sampler & CLK_FILTER_LINEAR && one != 1;
    u = spatial ? u - (linear ? 0.5f : 0.0f) : rint(at);
    // The bound keeps the next texel's index from overflowing.
    int4 first = min(convert_int4_sat(floor(u)), INT_MAX - 1);
    if (!linear) return addressed(image, sampler, spatial, first, one);
    float4 fraction = u - floor(u), sum = 0;
    for (int corner = 0; corner < 8; corner++) {
        int4 step = (int4)(corner, corner >> 1, corner >> 2, 0) & 1;
        if (any(step && !spatial)) continue;
        float4 weights = step == 1 ? fraction : 1 - fraction;
        uint4 color = addressed(image, sampler, spatial, first + step, one);
        sum += weights.x * weights.y * weights.z * as_float4(color);
    }
    return as_uint4(sum);
}

#define WIDEN(T, at) (T##4)(at, 0, 0, 0)
#define WIDEN2(T, at) (T##4)(at, 0, 0)
#define WIDEN4(T, at) (T##4)(at.xyz, 0)
#define EACH_COLOR(M, ...)                                                                         \
    M(f, float4, 0x3f800000, __VA_ARGS__) M(i, int4, 1, __VA_ARGS__) M(ui, uint4, 1, __VA_ARGS__)

#define SAMPLE(SUFFIX, COLOR, ONE, TYPE, N, SPATIAL)                                               \
    OVERLOAD COLOR read_image##SUFFIX(read_only TYPE image, sampler_t s, int##N at) {              \
        return as_##COLOR(addressed(IMAGE(image), BITS(s), SPATIAL, WIDEN##N(int, at), ONE));      \
    }                                                                                              \
    OVERLOAD COLOR read_image##SUFFIX(read_only TYPE image, sampler_t s, float##N at) {            \
        return as_##COLOR(sampled(IMAGE(image), BITS(s), SPATIAL, WIDEN##N(float, at), ONE));      \
    }
#define READ(SUFFIX, COLOR, ONE, TYPE, N)                                                          \
    OVERLOAD COLOR read_image##SUFFIX(TYPE image, int##N at) {                                     \
        return as_##COLOR(texel(IMAGE(image), WIDEN##N(int, at), ONE));                            \
    }
#define WRITE(SUFFIX, COLOR, ONE, TYPE, N)                                                         \
    OVERLOAD void write_image##SUFFIX(TYPE image, int##N at, COLOR color) {                        \
        write(IMAGE(image), WIDEN##N(int, at), as_uint4(color));                                   \
    }
#define QUERY(R, NAME, TYPE, VALUE)                                                                \
    OVERLOAD R get_image_##NAME(read_only TYPE i) { return VALUE; }                                \
    OVERLOAD R get_image_##NAME(write_only TYPE i) { return VALUE; }                               \
    OVERLOAD R get_image_##NAME(read_write TYPE i) { return VALUE; }
#define SHAPE(TYPE, N)                                                                             \
    EACH_COLOR(READ, read_only TYPE, N) EACH_COLOR(READ, read_write TYPE, N)                       \
    EACH_COLOR(WRITE, write_only TYPE, N) EACH_COLOR(WRITE, read_write TYPE, N)                    \
    QUERY(int, width, TYPE, IMAGE(i)->width)                                                       \
    QUERY(int, channel_order, TYPE, IMAGE(i)->channel_order)                                       \
    QUERY(int, channel_data_type, TYPE, IMAGE(i)->channel_type)
#define SAMPLED_SHAPE(TYPE, N, DIMENSIONS)                                                         \
    SHAPE(TYPE, N) EACH_COLOR(SAMPLE, TYPE, N, ((int4)(0, 1, 2, 3) < DIMENSIONS))

SHAPE(image1d_buffer_t, )
SAMPLED_SHAPE(image1d_t, , 1)
SAMPLED_SHAPE(image1d_array_t, 2, 1)
SAMPLED_SHAPE(image2d_t, 2, 2)
SAMPLED_SHAPE(image2d_array_t, 4, 2)
SAMPLED_SHAPE(image3d_t, 4, 3)
QUERY(int, height, image2d_t, IMAGE(i)->height)
QUERY(int, height, image2d_array_t, IMAGE(i)->height)
QUERY(int, height, image3d_t, IMAGE(i)->height)
QUERY(int, depth, image3d_t, IMAGE(i)->depth)
QUERY(int2, dim, image2d_t, extent(IMAGE(i)).xy)
QUERY(int2, dim, image2d_array_t, extent(IMAGE(i)).xy)
QUERY(int4, dim, image3d_t, (int4)(extent(IMAGE(i)).xyz, 0))
QUERY(size_t, array_size, image1d_array_t, IMAGE(i)->height)
QUERY(size_t, array_size, image2d_array_t, IMAGE(i)->depth)
