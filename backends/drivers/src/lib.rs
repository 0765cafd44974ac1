//! Loads a binary on the machine's OpenCL, Vulkan or CUDA driver, for `--test`.
//!
//! It is meant for a process that ends right after: what the drivers make is never released.
#![allow(unsafe_code)]

mod cuda;
mod opencl;
mod vulkan;

use anyhow::{Result, anyhow, bail, ensure};
use libloading::Library;
use shadercache_pipeline::spirv::Module;
use std::ffi::{CStr, c_void};

type Handle = *mut c_void;

pub struct Trial {
    pub api: &'static str,
    pub device: String,
    pub verdict: Result<()>,
}

/// Tries each device of the driver that the binary is for. Having none is an error.
pub fn load(binary: &[u8]) -> Result<Vec<Trial>> {
    const CUDA_MACHINE: &[u8] = &[190, 0];
    let (api, trials) = match Module::parse(binary) {
        Ok(module) if module.is_for_opencl() => ("OpenCL", opencl::load(binary, true)),
        Ok(module) => ("Vulkan", vulkan::load(&module)),
        _ if binary.starts_with(b"BC\xc0\xde") => ("OpenCL", opencl::load(binary, false)),
        _ if binary.starts_with(b"MTLB") => bail!("no Metal driver is present"),
        _ if binary.starts_with(b"\x7fELF") && binary.get(18..20) != Some(CUDA_MACHINE) => {
            bail!("a host object has no driver: link it into a program")
        }
        _ if binary.starts_with(b"\x7fELF")
            || String::from_utf8_lossy(binary).contains(".target") =>
        {
            ("CUDA", cuda::load(binary))
        }
        _ => bail!("this is not SPIR, SPIR-V, PTX or a cubin"),
    };
    let trials = trials.map_err(|error| anyhow!("no {api} driver is present: {error}"))?;
    ensure!(!trials.is_empty(), "no {api} driver is present: none has a device");
    Ok(trials.into_iter().map(|(device, verdict)| Trial { api, device, verdict }).collect())
}

/// Each device's name, and whether it took the binary.
type Trials = Result<Vec<(String, Result<()>)>>;

fn open(name: &str) -> Result<&'static Library> {
    // SAFETY: these are the loaders of the machine's drivers, which are made to be loaded so.
    let library = unsafe { Library::new(name) }.map_err(|_| anyhow!("{name} cannot be loaded"))?;
    Ok(Box::leak(Box::new(library)))
}

/// Calls a C function of a library. The types of the arguments are its prototype, so this is
/// unsafe unless they are those of the API's specification.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $kind:ty),*) -> $result:ty) => {
        $library.get::<unsafe extern "C" fn($($kind),*) -> $result>(stringify!($name))?($($value),*)
    };
    // In all three APIs, 0 is success.
    ($library:expr, $name:ident($($value:expr => $kind:ty),*)) => {
        crate::check(stringify!($name), call!($library, $name($($value => $kind),*) -> i32))
    };
}
use call;

fn check(function: &str, status: i32) -> Result<()> {
    ensure!(status == 0, "{function} gave error {status}");
    Ok(())
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().trim().into()
}
