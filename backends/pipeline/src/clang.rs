//! clang as the front end of OpenCL C, C++ for OpenCL and CUDA.
//!
//! It is started as `-cc1`: the driver would search the machine for GCC and CUDA, and what it found
//! would shape the result. It does not optimise; the closed stages after it do.

use crate::call::{Call, scratch};
use crate::failure::Failure;
use crate::macros::{self, supports};
use crate::steps::Steps;
use crate::tool::Tool;
use crate::{atomics, dialect};
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{DebugInfo, Family, Language, Request, Switch, Target};

/// Host objects start as NVPTX code too: that is what libclc is built for, and its plain calling
/// convention is the same on every processor.
pub(crate) const NVPTX: &str = "nvptx64-nvidia-cuda";

const HEADERS: [(&str, &str); 7] = [
    ("include/assert.h", include_str!("../builtins/assert.h")),
    ("include/cuda_runtime.h", include_str!("../builtins/cuda_runtime.h")),
    ("include/stdint.h", include_str!("../builtins/stdint.h")),
    ("include/stddef.h", "#include <stdint.h>\n"),
    ("include/cuda.h", ""),
    ("include/stdio.h", ""),
    ("include/math.h", ""),
];

/// What every device that we compile for has.
const EXTENSIONS: &str = "-all,+cl_clang_storage_class_specifiers,+cl_khr_byte_addressable_store,\
    +cl_khr_global_int32_base_atomics,+cl_khr_global_int32_extended_atomics,\
    +cl_khr_local_int32_base_atomics,+cl_khr_local_int32_extended_atomics,+cl_khr_fp16,\
    +cl_khr_3d_image_writes,+__opencl_c_3d_image_writes,+__opencl_c_images,\
    +__opencl_c_generic_address_space,+__opencl_c_program_scope_global_variables,\
    +__opencl_c_atomic_order_acq_rel,+__opencl_c_atomic_order_seq_cst,\
    +__opencl_c_atomic_scope_device,+__opencl_c_atomic_scope_all_devices";

/// Compiles the source with `base`, which holds the tool and the triple. `emit` picks the format.
pub(crate) fn compile(
    steps: &mut Steps,
    request: &Request,
    base: Call,
    emit: &str,
) -> Result<Bytes, Failure> {
    let options = &request.kernel_options;
    let cuda = request.language == Language::Cuda;
    // The header looks at this one, so a precompiled header must be made with it.
    let default_device = options.macros.iter().filter(|flag| flag.contains_str("__SHADERCACHE_"));
    let call = base
        .args(["-nostdsysteminc", "-disable-llvm-passes", "-disable-free", "-discard-value-names"])
        .args(["-fgnuc-version=4.2.1", "-fno-threadsafe-statics", "-ferror-limit", "19"])
        .arg(format!("-O{}", options.level.unwrap_or('2')))
        .args(["-isystem", &scratch("include")])
        .args(debug_flags(request))
        .args(options.switches.iter().filter(|switch| **switch != "-w").map(|switch| {
            match switch.as_str() {
                "-cl-denorms-are-zero" => "-fdenormal-fp-math=preserve-sign",
                other => other,
            }
        }));
    let headers = &HEADERS[..if cuda { HEADERS.len() } else { 1 }];
    let call = headers.iter().fold(call, |call, &(name, text)| call.with(name, text));
    let mut language = if cuda { as_cuda(call, request) } else { as_opencl(call, request) };
    let mut configured = language.clone().args(macros::definitions(request)).args(default_device);
    let call = if request.precompile_header {
        with_precompiled_header(steps, configured.clone(), cuda)?
    } else {
        with_header(configured.clone(), cuda)
    };
    let file_name = shadercache_model::file_name(&request.source);
    // clang would read a response file for a word that starts with @.
    let name = options.source_name.as_ref().map_or(file_name, |name| name);
    let compiling = |call| {
        let call = with_inputs(call, request)
            .args([&b"-main-file-name"[..], name].into_iter().filter(|_| !name.starts_with(b"@")));
        with_warnings(call, request).args([emit.as_bytes(), &request.source]).output("-o", "module")
    };
    let module = match steps.front_end(&compiling(call)) {
        Err(failure) if dialect::may_help(request, &failure) => {
            language = dialect::extend(language, request);
            configured = dialect::extend(with_header(configured, cuda), request);
            steps.front_end(&compiling(configured.clone()))?
        }
        compiled => {
            configured = with_header(configured, cuda);
            compiled?
        }
    };
    if request.language == Language::OpenClC {
        let preprocess = with_inputs(configured, request).arg(&request.source);
        atomics::check(steps, &module, preprocess, language)?;
    }
    Ok(module)
}

fn with_header(call: Call, cuda: bool) -> Call {
    if cuda {
        call.args(["-include", &scratch("include/cuda_runtime.h")])
    } else {
        call.arg("-finclude-default-header")
    }
}

/// The header is compiled by a closed stage, so unlike occ's it is never stale.
fn with_precompiled_header(steps: &mut Steps, call: Call, cuda: bool) -> Result<Call, Failure> {
    let making = with_header(call.clone(), cuda).args(["-emit-pch", "-fno-pch-timestamp"]);
    let [header] = steps.stage(&making.input("empty", "").output("-o", "header.pch"))?;
    Ok(call
        .args(["-fno-validate-pch", "-include-pch"])
        .input("header.pch", header)
        .with("empty", ""))
}

/// Adds the options that any clang takes, Apple's too. Paths are joined to their flags, so that
/// none can pass for a flag or a response file.
pub(crate) fn with_user_options(call: Call, request: &Request) -> Call {
    with_inputs(with_warnings(call, request), request)
}

fn with_warnings(call: Call, request: &Request) -> Call {
    let options = &request.kernel_options;
    call.args(options.switches.get("-w"))
        .args(["-Wall", "-Wextra"].iter().filter(|_| request.has(Switch::Warnings)))
        .args(&options.warnings)
}

fn with_inputs(call: Call, request: &Request) -> Call {
    let options = &request.kernel_options;
    call.args(&options.macros)
        .args(options.folders.iter().map(|folder| [b"-I", folder.as_ref()].concat()))
        .args(options.includes.iter().map(|file| [b"-include", file.as_ref()].concat()))
}

fn debug_flags(request: &Request) -> Vec<&'static str> {
    let kind = match (request.kernel_options.debug, request.target.family()) {
        (DebugInfo::None, _) => return Vec::new(),
        // With anything more, ptxas refuses to optimise.
        (_, Family::Ptx) => "-debug-info-kind=line-directives-only",
        (DebugInfo::Lines, _) => "-debug-info-kind=line-tables-only",
        (DebugInfo::Full, _) => "-debug-info-kind=limited",
    };
    vec![kind, "-dwarf-version=4", "-fdebug-compilation-dir=.", "-fno-dwarf-directory-asm"]
}

fn as_opencl(call: Call, request: &Request) -> Call {
    let options = &request.kernel_options;
    let family = request.target.family();
    let optional = [
        (!request.has(Switch::NoDouble), "+cl_khr_fp64,+__opencl_c_fp64"),
        (supports(request, Switch::Atomics64), "+cl_khr_int64_base_atomics"),
        (supports(request, Switch::ExtendedAtomics64), "+cl_khr_int64_extended_atomics"),
        (supports(request, Switch::SubGroups), "+cl_khr_subgroups,+__opencl_c_subgroups"),
        (request.read_write_images, "+__opencl_c_read_write_images"),
        (
            matches!(family, Family::Spir | Family::OpenCl),
            "+cl_khr_depth_images,+__opencl_c_work_group_collective_functions",
        ),
    ];
    let optional = optional.iter().filter(|(on, _)| *on).map(|(_, names)| *names);
    let extensions = [EXTENSIONS]
        .into_iter()
        .chain(optional)
        .chain(options.extensions.iter().map(String::as_str));
    let version = request.opencl.map_or(120, |v| u32::from(v.0) * 100 + u32::from(v.1) * 10);
    call.args(["-x", if request.language == Language::OpenClCpp { "clcpp" } else { "cl" }])
        .args(options.standard.as_ref().map(|standard| format!("-cl-std={standard}")))
        .arg(format!("-cl-ext={}", extensions.collect::<Vec<_>>().join(",")))
        .args([&format!("-D__OPENCL_VERSION__={version}"), "-D__IMAGE_SUPPORT__=1"])
        .args((!request.read_write_images).then_some("-D__undef___opencl_c_read_write_images"))
        .args(["-U__NVPTX__", "-U__PTX__"].iter().filter(|_| family == Family::Host))
        .args(["-fdeclare-opencl-builtins", "-cl-kernel-arg-info"])
        // Under C99's rules, an `inline` function that is not inlined has no body.
        .args((request.language == Language::OpenClC).then_some("-fgnu89-inline"))
        .arg("-Werror=implicit-function-declaration")
        // Kernels in use rely on it, as the compilers in drivers only warn.
        .arg("-Wno-error=incompatible-pointer-types")
}

fn as_cuda(call: Call, request: &Request) -> Call {
    let call = match request.target {
        Target::Ptx(sm, version) => call
            .args(["-target-cpu", &sm.known_to_tools().to_string()])
            .args(["-target-feature", &format!("+ptx{version}")]),
        _ => call,
    };
    // The host's triple sets the sizes of types. It is fixed, as the machine must not matter.
    call.args(["-x", "cuda", "-fcuda-is-device", "-aux-triple", "x86_64-pc-linux-gnu"])
        .arg(format!("-std={}", request.kernel_options.standard.as_deref().unwrap_or("c++17")))
}

pub(crate) fn cc1(tool: Tool, triple: &str) -> Call {
    Call::new(tool).args(["-cc1", "-triple", triple])
}
