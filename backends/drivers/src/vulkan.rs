//! Vulkan's drivers compile a shader only within a pipeline. A compute shader is one by itself;
//! for the other stages, only the module is made.

use crate::{Handle, Trials, call, open, text};
use anyhow::{Result, ensure};
use libloading::Library;
use shadercache_fubar::FunctionKind;
use shadercache_pipeline::spirv::Module;
use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};

const COMPUTE_STAGE: u32 = 0x20;
const MOST_SETS: u32 = 32;
/// What every device allows.
const PUSH_CONSTANT_BYTES: u32 = 128;

/// A structure of vulkan_core.h: its `sType`, its `pNext`, and the fields after them.
macro_rules! info {
    ($kind:literal; $($field:ident: $type:ty = $value:expr),*) => {{
        #[repr(C)]
        struct Info { kind: u32, next: usize, $($field: $type),* }
        Info { kind: $kind, next: 0, $($field: $value),* }
    }};
}

fn address<T>(value: &T) -> *const u8 {
    std::ptr::from_ref(value).cast()
}

pub fn load(module: &Module) -> Trials {
    const VULKAN_1_3: u32 = 1 << 22 | 3 << 12;
    const NAME_OFFSET: usize = 20;
    let vk = open("libvulkan.so.1")?;
    let application = info!(0; name: usize = 0, version: u32 = 0, engine: usize = 0, engine_version: u32 = 0, api: u32 = VULKAN_1_3);
    let info = info!(1; flags: u32 = 0, application: *const u8 = address(&application), layers_and_extensions: [usize; 4] = [0; 4]);
    let (mut instance, mut devices, mut count) = (null_mut(), [null_mut(); 16], 16);
    // SAFETY: prototypes and structures are those of vulkan_core.h, and the properties fit their buffer.
    unsafe {
        call!(vk, vkCreateInstance(address(&info) => *const u8, 0 => usize, &mut instance => *mut Handle))?;
        call!(vk, vkEnumeratePhysicalDevices(instance => Handle, &mut count => *mut u32, devices.as_mut_ptr() => *mut Handle))?;
        let trial = |device: Handle| {
            let mut properties = [0u64; 256];
            call!(vk, vkGetPhysicalDeviceProperties(device => Handle, properties.as_mut_ptr() => *mut u64) -> ());
            let name = text(&properties.map(u64::to_ne_bytes).as_flattened()[NAME_OFFSET..]);
            Ok((name, open_device(vk, device).and_then(|device| compile(vk, device, module))))
        };
        devices.into_iter().take(count as usize).map(trial).collect()
    }
}

/// With every core feature that it has.
fn open_device(vk: &Library, physical: Handle) -> Result<Handle> {
    let (mut features, mut device, priority) = ([0; 64], null_mut(), 1.0f32);
    let queue = info!(2; flags: u32 = 0, family: u32 = 0, count: u32 = 1, priorities: *const u8 = address(&priority));
    // SAFETY: prototypes and structures are those of vulkan_core.h, and the features fit their buffer.
    unsafe {
        call!(vk, vkGetPhysicalDeviceFeatures(physical => Handle, features.as_mut_ptr() => *mut u32) -> ());
        let info = info!(3; flags: u32 = 0, count: u32 = 1, queues: *const u8 = address(&queue),
            layers_and_extensions: [usize; 4] = [0; 4], features: *const u32 = features.as_ptr());
        call!(vk, vkCreateDevice(physical => Handle, address(&info) => *const u8, 0 => usize, &mut device => *mut Handle))?;
    }
    Ok(device)
}

/// Calls one of the functions that make an object of a device from one structure.
macro_rules! create {
    ($vk:expr, $function:ident, $device:expr, $info:expr) => {{
        let (info, mut object) = ($info, 0);
        // SAFETY: all of these functions have this prototype, and each is given its own structure.
        unsafe { call!($vk, $function($device => Handle, address(&info) => *const u8, 0 => usize, &mut object => *mut u64))? };
        object
    }};
}

fn compile(vk: &Library, device: Handle, module: &Module) -> Result<()> {
    #[repr(C)]
    struct Stage(u32, usize, u32, u32, u64, *const c_char, *const u8);
    let code = module.words();
    let info = info!(16; flags: u32 = 0, size: usize = size_of_val(code), code: *const u32 = code.as_ptr());
    let shader = create!(vk, vkCreateShaderModule, device, info);
    for entry in
        module.entry_points().into_iter().filter(|entry| entry.kind == FunctionKind::KERNEL)
    {
        let (name, mut pipeline) = (CString::new(entry.name)?, 0);
        let stage = Stage(18, 0, 0, COMPUTE_STAGE, shader, name.as_ptr(), null());
        let info = info!(29; flags: u32 = 0, stage: Stage = stage, layout: u64 = layout(vk, device, module)?, base: u64 = 0, base_index: i32 = -1);
        // SAFETY: the prototype and structures are those of vulkan_core.h.
        unsafe {
            call!(vk, vkCreateComputePipelines(
                device => Handle, 0 => u64, 1 => u32, address(&info) => *const u8, 0 => usize, &mut pipeline => *mut u64
            ))?;
        }
    }
    Ok(())
}

fn layout(vk: &Library, device: Handle, module: &Module) -> Result<u64> {
    /// Its number, kind, count, stages and fixed samplers.
    #[repr(C)]
    struct Binding(u32, u32, u32, u32, usize);
    let (descriptors, mut sets) = (module.descriptors(), Vec::new());
    let count = descriptors.last().map_or(0, |last| last.set.saturating_add(1));
    ensure!(count <= MOST_SETS, "no device has {count} descriptor sets");
    for set in 0..count {
        let members = descriptors.iter().filter(|each| each.set == set);
        let bindings: Vec<_> = members
            .map(|each| {
                Binding(
                    each.binding,
                    each.kind as u32,
                    each.count.unwrap_or(1).max(1),
                    COMPUTE_STAGE,
                    0,
                )
            })
            .collect();
        let info = info!(32; flags: u32 = 0, count: u32 = bindings.len() as u32, bindings: *const Binding = bindings.as_ptr());
        sets.push(create!(vk, vkCreateDescriptorSetLayout, device, info));
    }
    let range = [COMPUTE_STAGE, 0, PUSH_CONSTANT_BYTES];
    let info = info!(30; flags: u32 = 0, count: u32 = count, sets: *const u64 = sets.as_ptr(), range_count: u32 = 1, ranges: *const u8 = address(&range));
    Ok(create!(vk, vkCreatePipelineLayout, device, info))
}
