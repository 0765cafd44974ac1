// The test saves intrinsics.cu as a.cu.
#include <cuda_fp8.h>
#include <mma.h>
#include <cooperative_groups.h>
#include "a.cu"

extern "C" __global__ void groups(float *o, half *a, __nv_bfloat16 *b) {
    using namespace nvcuda::wmma;
    auto block = cooperative_groups::this_thread_block();
    auto tile = cooperative_groups::tiled_partition<32>(block);
    o[block.thread_rank()] = tile.shfl_down(o[2], 1) + __bfloat162float(b[0] * b[1]);
    block.sync();
    fragment<matrix_a, 16, 16, 16, half, row_major> x;
    fragment<matrix_b, 16, 16, 16, half, col_major> y;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, float(__nv_fp8_e4m3(o[5])));
    load_matrix_sync(x, a, 16);
    load_matrix_sync(y, a, 16);
    mma_sync(sum, x, y, sum);
    store_matrix_sync(o, sum, 16, mem_row_major);
}
