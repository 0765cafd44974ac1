//! NVIDIA's compiler from preprocessed CUDA to PTX, which is a step of nvcc.

use bstr::BString;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, Uncacheable, Word};

pub static COMPILER: Compiler = Compiler {
    names: &["cicc"],
    origin: "NVIDIA's CUDA toolkit",
    parse,
    variables: VARIABLES,
    idle_clock_readers: &["cicc"],
    is_heavy: true,
    // Its source has been through the preprocessor.
    has_clock_macros: false,
    ..Compiler::CAUTIOUS
};

#[rustfmt::skip]
pub const VARIABLES: &[&str] = &[
    "EDG_BASE", "EDG_COLORS", "EDG_MODULES_PATH", "EDG_SUPPRESS_ASSERTION_LINE_NUMBER",
    "LIBNVVM_DISABLE_CONCURRENT_API", "LLVM_OVERRIDE_PRODUCER", "NOCOLOR", "NVVMCCWIZ",
    "NVVM_IR_VER_CHK", "NV_NVVM_VERSION", "USR_INCLUDE",
];

const OUTPUT_FLAGS: [&str; 5] =
    ["-o", "-olto", "--gen_c_file_name", "--gen_device_file_name", "--stub_file_name"];

/// Its flags are not documented, so all are keyed as text. The source stands before `-o`.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let source = args.windows(2).position(|pair| pair[1] == "-o" && pair[0].ends_with(b".ii"));
    let source = source.ok_or(Uncacheable::NoSource)?;
    let writes_module_id = args.iter().any(|word| word == "--gen_module_id_file");
    // Line information names each file by its absolute path.
    let mut invocation = Invocation { binding: Binding::WorkingFolder, ..Invocation::default() };
    for (position, word) in args.iter().enumerate() {
        let follows = |flag: &str| args[..position].last().is_some_and(|before| before == flag);
        if position == source {
            invocation.words.push(Word::Source(word[..].into()));
        } else if OUTPUT_FLAGS.into_iter().any(follows)
            || (writes_module_id && follows("--module_id_file_name"))
        {
            invocation.writes(word.clone(), OutputKind::File);
            invocation.words.push(Word::Output(word[..].into()));
        } else {
            invocation.words.push(Word::Text(word.clone()));
        }
    }
    Ok(invocation)
}
