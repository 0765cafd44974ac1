//! One run of the worker, from top to bottom.

mod checks;
mod describe;
mod files;
mod host;
mod ir;
mod link;
mod printf;
mod ptx;
mod raw;

use anyhow::{Context as _, Result, anyhow};
use clap::Parser;
use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    FileType, InitializationConfig, RelocMode, Target, TargetMachine, TargetMachineOptions,
    TargetTriple,
};
use shadercache_fubar::Function;
use std::ffi::OsString;

/// The LLVM worker of shadercache, which the daemon starts.
#[derive(Parser)]
#[command(name = "shadercache-llvm", version)]
struct Job {
    /// Bitcode or textual IR
    module: String,
    /// Without it, the module is only described
    #[arg(long)]
    triple: Option<String>,
    #[arg(long, default_value = "")]
    cpu: String,
    #[arg(long, default_value = "")]
    features: String,
    #[arg(long, default_value = "2", value_parser = ["0", "1", "2", "3", "s"])]
    level: String,
    /// Where to find built-in functions, in this order
    #[arg(long)]
    library: Vec<String>,
    /// The module is one that --bitcode wrote
    #[arg(long)]
    optimised: bool,
    #[arg(long)]
    short_pointers: bool,
    #[arg(long, default_value = "0")]
    max_registers: u32,
    #[command(flatten)]
    forbidden: checks::Forbidden,
    /// Write the list of kernels here
    #[arg(long)]
    functions: Option<String>,
    /// Write the string constants that may be paths here
    #[arg(long)]
    strings: Option<String>,
    /// Write the optimised module here
    #[arg(long)]
    bitcode: Option<String>,
    #[arg(long)]
    assembly: Option<String>,
    #[arg(long)]
    object: Option<String>,
}

pub fn run(args: Vec<OsString>) -> Result<()> {
    let job = Job::parse_from(args);
    let context = Context::create();
    let mut module = ir::parse(&context, &files::read(&job.module)?, &job.module)?;
    if let Some(path) = &job.functions {
        files::write(path, &Function::write_list(&describe::kernels(&module))?)?;
    }
    if let Some(path) = &job.strings {
        files::write(path, &describe::strings(&module))?;
    }
    if let Some(triple) = &job.triple {
        if !job.optimised {
            module = job.optimise(&context, module, triple)?;
        }
        if let Some(path) = &job.bitcode {
            files::write(path, raw::bytes(&module.write_bitcode_to_memory()))?;
        }
        job.generate(&module, triple)?;
    }
    // The process ends now, sooner than LLVM could free all this.
    std::mem::forget(module);
    std::mem::forget(context);
    Ok(())
}

impl Job {
    fn optimise<'c>(
        &self,
        context: &'c Context,
        module: Module<'c>,
        triple: &str,
    ) -> Result<Module<'c>> {
        let machine = self.machine(triple, false)?;
        // IR that was made for this very processor may call whatever its program links.
        let is_native = !is_ptx(triple) && ir::architecture(&module) == ir::architecture_in(triple);
        link::prepare(&module, triple)?;
        printf::expand_vectors(context, &module)?;
        link::libraries(context, &module, &self.library)?;
        passes(&module, "globaldce", &machine)?;
        let module = if is_ptx(triple) {
            ptx::adapt(context, module)?
        } else {
            host::adapt(context, module)?
        };
        retarget(&module, &machine);
        ir::verify(&module)?;
        passes(
            &module,
            &format!("always-inline,globaldce,default<O{}>,globaldce", self.level),
            &machine,
        )?;
        if !is_native {
            checks::resolved(&module, is_ptx(triple))?;
        }
        self.forbidden.check(&module)?;
        Ok(module)
    }

    fn generate(&self, module: &Module, triple: &str) -> Result<()> {
        let outputs = [(&self.assembly, FileType::Assembly), (&self.object, FileType::Object)];
        for (path, kind) in outputs {
            let Some(path) = path else { continue };
            let machine =
                self.machine(triple, self.short_pointers && ptx::allows_short_pointers(module))?;
            // Generating changes the module, so the first of two outputs takes a copy.
            let copy =
                (kind == FileType::Assembly && self.object.is_some()).then(|| module.clone());
            let module = copy.as_ref().unwrap_or(module);
            retarget(module, &machine);
            ptx::limit_registers(module, self.max_registers);
            let code = machine.write_to_memory_buffer(module, kind).map_err(|e| anyhow!("{e}"))?;
            if is_ptx(triple) {
                checks::resolved_in_ptx(raw::bytes(&code))?;
            }
            files::write(path, raw::bytes(&code))?;
        }
        Ok(())
    }

    fn machine(&self, triple: &str, short_pointers: bool) -> Result<TargetMachine> {
        let config = InitializationConfig::default();
        match ir::architecture_in(triple) {
            "nvptx64" => Target::initialize_nvptx(&config),
            "aarch64" => Target::initialize_aarch64(&config),
            _ => Target::initialize_x86(&config),
        }
        let level = match self.level.as_str() {
            "0" => OptimizationLevel::None,
            "1" => OptimizationLevel::Less,
            "3" => OptimizationLevel::Aggressive,
            _ => OptimizationLevel::Default,
        };
        let options = TargetMachineOptions::new()
            .set_cpu(&self.cpu)
            .set_features(&self.features)
            .set_level(level)
            .set_reloc_mode(RelocMode::PIC);
        if short_pointers {
            raw::set_option(c"-nvptx-short-ptr");
        }
        let triple = TargetTriple::create(triple);
        let target = Target::from_triple(&triple).map_err(|error| anyhow!("{error}"))?;
        target.create_target_machine_from_options(&triple, options).context("LLVM lacks the target")
    }
}

fn is_ptx(triple: &str) -> bool {
    ir::architecture_in(triple) == "nvptx64"
}

fn retarget(module: &Module, machine: &TargetMachine) {
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
}

fn passes(module: &Module, pipeline: &str, machine: &TargetMachine) -> Result<()> {
    let options = PassBuilderOptions::create();
    options.set_loop_slp_vectorization(true);
    module.run_passes(pipeline, machine, options).map_err(|error| anyhow!("{error}"))
}
