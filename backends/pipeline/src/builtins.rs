//! The built-in functions that libclc lacks. They are written in OpenCL C, under `builtins/`, and
//! each part is compiled once, when a kernel first calls for it.

use crate::call::{Call, Input, scratch};
use crate::failure::Failure;
use crate::steps::Steps;
use crate::tool::Tool;
use crate::{bitcode, clang};
use bstr::ByteSlice;
use shadercache_compilers::occ::{Family, Language, Request};

struct Part {
    file: &'static str,
    source: &'static str,
    /// It is needed if one of these occurs in the name of a function.
    signs: &'static [&'static str],
}

macro_rules! part {
    ($name:literal $(, $sign:literal)*) => {
        Part {
            file: concat!($name, ".bc"),
            source: include_str!(concat!("../builtins/", $name, ".cl")),
            signs: &[$($sign),*],
        }
    };
}

const OPTIONAL: [Part; 4] = [
    part!("images", "ocl_image", "sampler"),
    part!("half", "Dh"),
    part!("atomics", "atom_", "_Atomic", "atomic_work_item_fence"),
    part!("sub_groups", "sub_group"),
];
const PTX: Part = part!("ptx");
const HOST: Part = part!("host");

/// Adds `--library` flags, in the order of linking.
pub(crate) fn add_libraries(
    steps: &mut Steps,
    mut call: Call,
    request: &Request,
    module: &[u8],
) -> Result<Call, Failure> {
    call.inputs.push(("libclc.bc", Input::Installed(Tool::Libclc)));
    if request.language == Language::Cuda {
        return Ok(call.args(["--library", &scratch("libclc.bc")]));
    }
    let names = bitcode::names(module);
    let needed =
        OPTIONAL.iter().filter(|part| part.signs.iter().any(|sign| names.contains_str(sign)));
    if request.target.family() == Family::Ptx && names.contains_str("printf") {
        call = call.arg("--library").input("printf.ll", include_str!("../builtins/printf.ll"));
    }
    let core = if request.target.family() == Family::Ptx { &PTX } else { &HOST };
    for part in needed.chain([core]) {
        let [compiled] = steps.stage(&compile(part))?;
        call = call.arg("--library").input(part.file, compiled);
    }
    // The core comes before libclc to replace some of it, and after it because libclc calls it.
    Ok(call.args(["--library", &scratch("libclc.bc"), "--library", &scratch(core.file)]))
}

fn compile(part: &Part) -> Call {
    clang::cc1(Tool::Clang, clang::NVPTX)
        .args(["-target-cpu", "sm_50", "-target-feature", "+ptx80", "-nostdsysteminc"])
        .args(["-x", "cl", "-cl-std=CL2.0", "-cl-ext=+all", "-finclude-default-header"])
        // The core needs only the types. The others overload built-ins that they also call, which
        // takes the full header.
        .args(part.signs.is_empty().then_some("-fdeclare-opencl-builtins"))
        .args(["-O2", "-disable-llvm-passes", "-emit-llvm-bc"])
        .with("common.h", include_str!("../builtins/common.h"))
        .with("work_items.h", include_str!("../builtins/work_items.h"))
        .input("builtins.cl", part.source)
        .output("-o", "builtins.bc")
}
