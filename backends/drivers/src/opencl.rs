//! OpenCL's drivers build a program from SPIR or SPIR-V.

use crate::{Handle, Trials, call, check, open, text};
use anyhow::{Result, anyhow};
use libloading::Library;
use std::ffi::c_char;
use std::ptr::{null, null_mut};

const ALL_DEVICES: u64 = 0xffff_ffff;
const DEVICE_NAME: u32 = 0x102b;
const BUILD_LOG: u32 = 0x1183;
const MOST: usize = 16;

pub fn load(binary: &[u8], is_spirv: bool) -> Trials {
    let cl = open("libOpenCL.so.1")?;
    let (mut platforms, mut count, mut trials) = ([null_mut(); MOST], 0, Vec::new());
    // SAFETY: the prototypes are those of cl.h, and each buffer is as long as is stated.
    unsafe {
        call!(cl, clGetPlatformIDs(MOST as u32 => u32, platforms.as_mut_ptr() => *mut Handle, &mut count => *mut u32))?;
        for platform in platforms.into_iter().take(count as usize) {
            let (mut devices, mut count) = ([null_mut(); MOST], 0);
            // A platform without devices reports an error, and leaves the count alone.
            let _ = call!(cl, clGetDeviceIDs(
                platform => Handle, ALL_DEVICES => u64,
                MOST as u32 => u32, devices.as_mut_ptr() => *mut Handle, &mut count => *mut u32
            ));
            for device in devices.into_iter().take(count as usize) {
                let mut name = [0; 1024];
                call!(cl, clGetDeviceInfo(
                    device => Handle, DEVICE_NAME => u32,
                    name.len() => usize, name.as_mut_ptr() => *mut u8, null_mut() => *mut usize
                ))?;
                trials.push((text(&name), build(cl, device, binary, is_spirv)));
            }
        }
    }
    Ok(trials)
}

fn build(cl: &Library, device: Handle, binary: &[u8], is_spirv: bool) -> Result<()> {
    let (mut status, mut log) = (0, vec![0; 1 << 16]);
    let options = if is_spirv { c"" } else { c"-x spir -spir-std=1.2" };
    // SAFETY: the prototypes are those of cl.h, and each buffer is as long as is stated.
    unsafe {
        let context = call!(cl, clCreateContext(
            null() => *const isize, 1 => u32, &device => *const Handle,
            null_mut() => Handle, null_mut() => Handle, &mut status => *mut i32
        ) -> Handle);
        check("clCreateContext", status)?;
        let program = if is_spirv {
            call!(cl, clCreateProgramWithIL(
                context => Handle, binary.as_ptr() => *const u8, binary.len() => usize, &mut status => *mut i32
            ) -> Handle)
        } else {
            call!(cl, clCreateProgramWithBinary(
                context => Handle, 1 => u32, &device => *const Handle, &binary.len() => *const usize,
                &binary.as_ptr() => *const *const u8, null_mut() => *mut i32, &mut status => *mut i32
            ) -> Handle)
        };
        check("creating the program", status)?;
        let built = call!(cl, clBuildProgram(
            program => Handle, 1 => u32, &device => *const Handle, options.as_ptr() => *const c_char,
            null_mut() => Handle, null_mut() => Handle
        ));
        let _ = call!(cl, clGetProgramBuildInfo(
            program => Handle, device => Handle, BUILD_LOG => u32,
            log.len() => usize, log.as_mut_ptr() => *mut u8, null_mut() => *mut usize
        ));
        built.map_err(|error| anyhow!("{error} {}", text(&log)))
    }
}
