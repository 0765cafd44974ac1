//! CUDA's driver compiles PTX when it loads it.

use crate::{Handle, Trials, call, open, text};
use anyhow::{Result, anyhow};
use libloading::Library;
use std::ptr::null_mut;

const ERROR_LOG: i32 = 5;
const ERROR_LOG_SIZE: i32 = 6;

pub fn load(binary: &[u8]) -> Trials {
    let (cuda, mut count) = (open("libcuda.so.1")?, 0);
    // SAFETY: the prototypes are those of cuda.h, and each buffer is as long as is stated.
    unsafe {
        call!(cuda, cuInit(0 => u32))?;
        call!(cuda, cuDeviceGetCount(&mut count => *mut i32))?;
        let trial = |number: i32| {
            let (mut device, mut name) = (0, [0; 256]);
            call!(cuda, cuDeviceGet(&mut device => *mut i32, number => i32))?;
            call!(cuda, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, device => i32))?;
            Ok((text(&name), load_on(cuda, device, binary)))
        };
        (0..count).map(trial).collect()
    }
}

fn load_on(cuda: &Library, device: i32, binary: &[u8]) -> Result<()> {
    let (mut context, mut module, mut log) = (null_mut(), null_mut(), [0; 4096]);
    let image = [binary, b"\0"].concat();
    let mut options = [ERROR_LOG, ERROR_LOG_SIZE];
    let mut values = [log.as_mut_ptr() as usize, log.len() - 1];
    // SAFETY: the prototypes are those of cuda.h, and the image ends with a zero.
    let loaded = unsafe {
        call!(cuda, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => i32))?;
        call!(cuda, cuCtxSetCurrent(context => Handle))?;
        call!(cuda, cuModuleLoadDataEx(
            &mut module => *mut Handle, image.as_ptr() => *const u8,
            2 => u32, options.as_mut_ptr() => *mut i32, values.as_mut_ptr() => *mut usize
        ))
    };
    loaded.map_err(|error| anyhow!("{error} {}", text(&log)))
}
