//! What NVIDIA's compilers take beyond the core of CUDA and of OpenCL C.
//!
//! A source gets it only if it does not compile without. So a small kernel does not pay for the
//! declarations, and one that uses these names for things of its own still compiles.

use crate::call::{Call, scratch};
use crate::failure::Failure;
use bstr::ByteSlice;
use shadercache_compilers::occ::{Family, Language, Request};

const INTRINSICS: &str = "include/cuda_intrinsics.h";

/// Whether the front end's failure may be for want of what [`extend`] adds.
pub(crate) fn may_help(request: &Request, failure: &Failure) -> bool {
    let Failure::Tool { status: 1, printed, .. } = failure else { return false };
    let has_assembly = request.target.family() == Family::Ptx && printed.contains_str("asm");
    request.language == Language::Cuda || has_assembly
}

pub(crate) fn extend(call: Call, request: &Request) -> Call {
    let call = call.arg("-fgnu-keywords");
    if request.language != Language::Cuda {
        return call;
    }
    let call = call
        .with(INTRINSICS, include_str!("../builtins/cuda_intrinsics.h"))
        .args(["-include", &scratch(INTRINSICS)])
        .with("include/device_launch_parameters.h", "");
    let Some(toolkit) = &request.kernel_options.toolkit_headers else {
        return call.with("include/cuda_fp16.h", include_str!("../builtins/cuda_fp16.h"));
    };
    // CUDA 13 keeps its C++ library in a folder of its own.
    call.args(["", "/cccl"].map(|end| [b"-isystem", &toolkit[..], end.as_bytes()].concat()))
}
