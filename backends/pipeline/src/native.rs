//! PTX and host objects, which the LLVM worker links, optimises and generates.

use crate::call::Call;
use crate::failure::Failure;
use crate::steps::{Products, Steps};
use crate::tool::Tool;
use crate::{bitcode, builtins, clang};
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{Architecture, Language, Product, Request, Sm, Switch, Tier};

pub(crate) fn ptx(
    steps: &mut Steps,
    request: &Request,
    sm: Sm,
    version: u32,
) -> Result<Products, Failure> {
    let module = compile(steps, request)?;
    let (cpu, features) = (sm.known_to_tools().to_string(), format!("+ptx{version}"));
    let exact = worker(request, clang::NVPTX, &cpu, &features);
    // Optimising is the same for every SM unless the code asks which it has, so targets share it.
    let asks = ["nvvm_reflect", "nvvm.reflect"]
        .iter()
        .any(|name| bitcode::names(&module).contains_str(name));
    let optimiser =
        if asks { exact.clone() } else { worker(request, clang::NVPTX, "sm_50", "+ptx80") };
    let call = linking(steps, optimiser, request, module)?.output("--bitcode", "optimised.bc");
    let [functions, strings, optimised] = steps.stage(&call)?;
    let registers = format!("--max-registers={}", request.max_registers);
    let call = exact
        .args(["--optimised", &registers])
        .args((!request.has(Switch::LongPointers)).then_some("--short-pointers"))
        .input("optimised.bc", optimised);
    let [ptx] = steps.stage(&call.output("--assembly", "module.ptx"))?;
    let mut products = vec![
        (Product::Binary, ptx.clone()),
        (Product::Functions, functions),
        (Product::Strings, strings),
    ];
    products.extend(request.wants_text.then(|| (Product::Text, ptx.clone())));
    if request.wants_sass {
        let call =
            Call::new(Tool::Ptxas).args(["-O3", "-m64", "-arch", &cpu]).input("module.ptx", ptx);
        let [cubin] = steps.stage(&call.output("-o", "module.cubin"))?;
        let call =
            Call::new(Tool::Cuobjdump).arg("--dump-sass").input("module.cubin", cubin.clone());
        products.extend([(Product::Sass, steps.stage_text(&call)?), (Product::Cubin, cubin)]);
    }
    Ok(products)
}

pub(crate) fn host(steps: &mut Steps, request: &Request, tier: Tier) -> Result<Products, Failure> {
    let module = compile(steps, request)?;
    let (triple, cpu, features) = processor(tier);
    let call = linking(steps, worker(request, triple, cpu, features), request, module)?;
    let call = call.output("--object", "module.o");
    let order = [Product::Functions, Product::Strings, Product::Binary, Product::Text];
    let outputs = if request.wants_text {
        steps.stage::<4>(&call.output("--assembly", "module.s"))?.to_vec()
    } else {
        steps.stage::<3>(&call)?.to_vec()
    };
    Ok(order.into_iter().zip(outputs).collect())
}

fn compile(steps: &mut Steps, request: &Request) -> Result<Bytes, Failure> {
    let base = clang::cc1(Tool::Clang, clang::NVPTX);
    match request.language {
        Language::LlvmIr => steps.read(request.source.as_bstr()),
        Language::Cuda => {
            Ok(without_processor(&clang::compile(steps, request, base, "-emit-llvm")?))
        }
        _ => clang::compile(steps, request, base, "-emit-llvm-bc"),
    }
}

/// Takes the SM out of textual IR. Unless the source looked at it, all targets then have one IR.
fn without_processor(ir: &[u8]) -> Bytes {
    let names_it = |word: &[u8]| {
        word.starts_with(b"\"target-cpu\"=") || word.starts_with(b"\"target-features\"=")
    };
    let mut text = Vec::with_capacity(ir.len());
    for line in ir.lines_with_terminator() {
        if line.starts_with(b"attributes #") {
            text.extend(bstr::join(" ", line.split_str(" ").filter(|word| !names_it(word))));
        } else {
            text.extend_from_slice(line);
        }
    }
    text.into()
}

fn worker(request: &Request, triple: &str, cpu: &str, features: &str) -> Call {
    Call::new(Tool::Worker).args([
        format!("--triple={triple}"),
        format!("--cpu={cpu}"),
        format!("--features={features}"),
        format!("--level={}", request.kernel_options.level.unwrap_or('2')),
    ])
}

/// Makes the call link the built-in functions. Its first outputs are the kernels and the strings.
fn linking(
    steps: &mut Steps,
    call: Call,
    request: &Request,
    module: Bytes,
) -> Result<Call, Failure> {
    let checks = [Switch::NoAlloca, Switch::NoPointerAlloca, Switch::NoPointerCasts];
    let checks = checks.into_iter().filter(|&check| request.has(check));
    let call = builtins::add_libraries(steps, call, request, &module)?
        .args(checks.map(|check| format!("--{}", check.name())))
        .input(if request.language == Language::LlvmIr { "source" } else { "module" }, module);
    Ok(call.output("--functions", "functions").output("--strings", "strings"))
}

/// The triple, processor and features of a tier.
fn processor(Tier(architecture, level): Tier) -> (&'static str, &'static str, &'static str) {
    const X86: [(&str, &str); 5] = [
        ("corei7", ""),
        ("corei7-avx", ""),
        ("core-avx2", ""),
        ("skylake-avx512", "-prefer-256-bit"),
        (
            "x86-64-v4",
            "-prefer-256-bit,+avx512ifma,+avx512vbmi,+avx512vbmi2,+vaes,+avx512bitalg,\
             +vpclmulqdq,+gfni,+avx512vnni,+avx512vpopcntdq,+avx512bf16",
        ),
    ];
    const ARM: [&str; 7] = [
        "+v8a",
        "+v8.1a,+fullfp16",
        "+v8.2a,+fullfp16",
        "+v8.3a,+fullfp16",
        "+v8.4a,+fullfp16",
        "+v8.5a,+fullfp16,+fp16fml",
        "+v8.6a,+fullfp16,+fp16fml",
    ];
    let index = usize::from(level) - 1;
    match architecture {
        Architecture::X86 => ("x86_64-unknown-linux-gnu", X86[index].0, X86[index].1),
        Architecture::Arm => ("aarch64-unknown-linux-gnu", "generic", ARM[index]),
    }
}
