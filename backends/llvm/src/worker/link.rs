//! Makes one closed module of a kernel and the built-in functions that it calls.

use super::{checks, files, ir, raw};
use anyhow::{Result, ensure};
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;
use std::collections::HashSet;

/// clang puts each OpenCL kernel's body into a function whose name starts so.
const KERNEL_BODY: &str = "__clang_ocl_kern_imp_";

pub fn prepare(module: &Module, triple: &str) -> Result<()> {
    let architecture = ir::architecture(module);
    ensure!(
        ["", "nvptx64", ir::architecture_in(triple)].contains(&architecture.as_str()),
        "the IR is for {architecture}, whose address spaces and calls differ from those of {triple}"
    );
    ir::verify(module)?;
    // The source's path would keep checkouts from sharing the result.
    module.set_source_file_name("");
    module.set_name("");
    // A module without kernels is a library, which keeps its functions.
    let has_kernels = !ir::kernels(module).is_empty();
    for function in module.get_functions().filter(|&function| ir::is_defined(function)) {
        let is_fixed =
            function.get_enum_attribute(AttributeLoc::Function, ir::attribute_id("optnone"));
        if ir::name(function).starts_with(KERNEL_BODY) && is_fixed.is_none() {
            function.remove_enum_attribute(AttributeLoc::Function, ir::attribute_id("noinline"));
        }
        if has_kernels && !ir::is_kernel(function) {
            ir::hide(function);
        }
    }
    Ok(())
}

/// Each library adds only what is called and still undefined.
pub fn libraries<'c>(context: &'c Context, module: &Module<'c>, paths: &[String]) -> Result<()> {
    let own: HashSet<String> =
        module.get_functions().filter(|&f| ir::is_defined(f)).map(ir::name).collect();
    // Only functions that treat subnormal numbers alike are inlined into each other.
    let subnormals = module.get_functions().find_map(|function| {
        function.get_string_attribute(AttributeLoc::Function, "denormal-fp-math")
    });
    for path in paths {
        if !module.get_functions().any(is_wanted) {
            break;
        }
        let library = load(context, path)?;
        library.set_triple(&module.get_triple());
        library.set_data_layout(&module.get_data_layout());
        for function in library.get_functions().filter(|&function| ir::is_defined(function)) {
            if function.get_linkage() == Linkage::External {
                function.set_linkage(Linkage::LinkOnceODR);
            }
        }
        for variable in library.get_globals().filter(|variable| !variable.is_declaration()) {
            if variable.get_linkage() == Linkage::External {
                variable.set_linkage(Linkage::LinkOnceODR);
            }
        }
        raw::link(module, library)?;
    }
    for function in module.get_functions() {
        if ir::is_defined(function) && !own.contains(&ir::name(function)) {
            ir::hide(function);
            subnormals.inspect(|&mode| function.add_attribute(AttributeLoc::Function, mode));
        }
        // The target machine decides these, for every function alike.
        for setting in ["target-cpu", "target-features", "frame-pointer"] {
            function.remove_string_attribute(AttributeLoc::Function, setting);
        }
    }
    let constants = module.get_globals().filter(|variable| variable.is_constant());
    constants
        .filter(|c| c.get_linkage() == Linkage::LinkOnceODR && c.get_comdat().is_none())
        .for_each(|c| c.set_linkage(Linkage::Internal));
    Ok(())
}

fn is_wanted(function: FunctionValue) -> bool {
    let from_driver = checks::FROM_CUDA_DRIVER.contains(&ir::name(function).as_str());
    !ir::is_defined(function) && function.get_intrinsic_id() == 0 && !from_driver
}

fn load<'c>(context: &'c Context, path: &str) -> Result<Module<'c>> {
    let content = files::read(path)?;
    if content.starts_with(b"BC") {
        raw::load_lazily(context, raw::buffer(&content, ""))
    } else {
        ir::parse(context, &content, "")
    }
}
