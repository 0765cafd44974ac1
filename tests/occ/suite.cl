// Kernels whose results tests/occ/running.rs knows: 32 work-items, in groups of 8.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

#define KERNEL(NAME, ...)                                                                          \
    kernel void NAME##_kernel(global int *out, global const int *in, local int *scratch) {         \
        const int i = get_global_id(0), l = get_local_id(0), x = in[i];                            \
        __VA_ARGS__;                                                                               \
    }

typedef struct { char tag; long wide; float4 vector; } Record;
constant int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};

inline int fields(Record record) { return record.tag + (record.wide >> 32) + record.vector.z; }

KERNEL(ids, out[i] = get_group_id(0) * 100 + l + get_num_groups(0) * get_global_size(0) * get_work_dim())
KERNEL(division, out[i] = x / 3 * 10 + x % 3)
KERNEL(wide, out[i] = ((long)x << 40) / 1000003 >> 8)
KERNEL(bits, out[i] = clz(x) * 100 + popcount(x))
KERNEL(rotation, out[i] = rotate(x, i))
KERNEL(saturation, out[i] = add_sat((char)x, (char)100) + convert_uchar_sat(x * 3))
KERNEL(high_product, out[i] = mul_hi(x * 100000, 2000000000))
KERNEL(sine, out[i] = floor(sin((float)x) * 100))
KERNEL(power, out[i] = floor(pow(1.03f, (float)x) * 10 + 0.25f))
KERNEL(logarithm, out[i] = floor(log((double)(i + 2)) * 1e6))
KERNEL(rounding, out[i] = convert_int_rte(x / 2.0f))
KERNEL(halves, out[i] = (half)x / 4.0h * 8.0h)
KERNEL(half_storage, ushort bits; vstore_half((float)x, 0, (half *)&bits); out[i] = vload_half(0, (half *)&bits))
KERNEL(vectors, int4 v = vload4(i / 4, in).wzyx * (int4)(1, 2, 3, 4); out[i] = v.x + v.y + v.z + v.w)
KERNEL(geometry, out[i] = dot(cross((float3)(x, 1, 0), (float3)(0, 2, 3)), (float3)(1, 1, 1)))
KERNEL(selection, out[i] = select((int2)(1), (int2)(x), (int2)(x) > 0).y)
KERNEL(table, out[i] = primes[l] * x)
KERNEL(structure, Record record = {l, (long)x << 32, (float4)(i)}; out[i] = fields(record))
KERNEL(stack, int a[9] = {0}; for (int n = 0; n <= i; n++) a[n % 9] += n; out[i] = a[l])
KERNEL(branches, switch (i % 4) { case 0: out[i] = x; break; case 1: out[i] = -x; case 2: out[i] += 5; })
KERNEL(exchange, scratch[l] = x; barrier(CLK_LOCAL_MEM_FENCE); out[i] = scratch[7 - l])
KERNEL(local_sum, local int sum; if (l == 0) sum = 0; barrier(CLK_LOCAL_MEM_FENCE); atomic_add(&sum, x);
       barrier(CLK_LOCAL_MEM_FENCE); out[i] = sum)
KERNEL(histogram, atomic_inc(out + i % 5))
KERNEL(wide_atomics, atom_add((global long *)out, 0x100000002))
