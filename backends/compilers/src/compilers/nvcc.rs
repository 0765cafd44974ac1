//! NVIDIA's CUDA compiler. It is a driver: it has a shell run the host compiler and its own tools.

use super::{cicc, cudafe, nvcc_host, nvidia, ptxas};
use crate::directives::{self, definitions};
use crate::flags::{Flag, Flags, Found, Role::*, Shape::*};
use crate::makefile::{Escapes, with_extension};
use crate::search_list::{self, value_of};
use bstr::{BString, ByteSlice};
use shadercache_model::{
    Binding, Compiler, FilePath, Invocation, NotStored, OutputKind, PortableRules, Search,
    SearchRequest, StepKind, Steps, Uncacheable, Variable, file_name, folder_of, joined,
};

pub static COMPILER: Compiler = Compiler {
    names: &["nvcc"],
    origin: "NVIDIA's CUDA toolkit",
    parse,
    variables: VARIABLES,
    check_variables,
    writing: nvidia::writing,
    response_file: Some(nvidia::read_options_file),
    response_file_flags: nvidia::RESPONSE_FILE_FLAGS,
    compares_file_times: true,
    idle_clock_readers: &["cicc", "cudafe++"],
    without_noise: nvidia::without_noise,
    is_heavy: true,
    steps: Some(Steps {
        recognise: recognise_step,
        temporary_prefix: nvidia::TEMPORARY_PREFIX,
        run_in_parallel,
    }),
    portable: Some(PortableRules {
        own_files: &["nvcc.profile"],
        query,
        plan,
        ..PortableRules::without_includes("NVCC_APPEND_FLAGS")
    }),
    ..Compiler::CAUTIOUS
};

#[rustfmt::skip]
const OWN_VARIABLES: &[&str] = &[
    "CICC_PATH", "CUDAFE_FLAGS", "INCLUDES", "LIBRARIES", "LLVMC_FLAGS", "LLVMDIS_FLAGS",
    "NVASM_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVDISASM_FLAGS",
    "NVLINK_FLAGS", "NVVMIR_LIBRARY_DIR", "NVVM_FLAGS", "OCG_FLAGS", "OPENCC_FLAGS", "PTXAS_FLAGS",
    "SYSTEM_INCLUDES", "compiler-bindir",
];
const VARIABLES: &[&str] = constcat::concat_slices!(
    [&str]: OWN_VARIABLES,
    cicc::VARIABLES,
    ptxas::VARIABLES,
    nvcc_host::VARIABLES
);

/// Each phase that is cached, with the ending of its default output.
const PHASES: [(&str, &str); 6] = [
    ("-c --compile -dc --device-c -dw --device-w", ".o"),
    ("-cubin --cubin", ".cubin"),
    ("-fatbin --fatbin", ".fatbin"),
    ("-ltoir --ltoir", ".ltoir"),
    ("-optix-ir --optix-ir", ".optixir"),
    ("-ptx --ptx", ".ptx"),
];
const OUTPUT: [&str; 2] = ["-o", "--output-file"];
const DEPFILE: [&str; 2] = ["-MF", "--dependency-output"];
const WITH_DEPFILE: &str =
    "-MD --generate-dependencies-with-compile -MMD --generate-nonsystem-dependencies-with-compile";

const TABLE: &[Flag] = &[
    ("-o --output-file", Separate(1), Writes(OutputKind::File)),
    ("-MF --dependency-output", Separate(1), Writes(OutputKind::Depfile)),
    ("-I", JoinedOrSeparate, Folder),
    ("--include-path -isystem --system-include", Separate(1), Folder),
    ("-D -U -L -O", JoinedOrSeparate, Keyed),
    (
        "-arch --gpu-architecture -code --gpu-code -gencode --generate-code -ccbin --compiler-bindir
         -MT --dependency-target-name --define-macro --undefine-macro -include --pre-include
         --library-path --optimize -x --x -std --std --machine -t --threads -Werror --Werror
         -Xcompiler --compiler-options -Xptxas --ptxas-options -Xcicc -Xcudafe -Xfatbin -Xlinker
         --linker-options -Xnvlink --nvlink-options -rdc --relocatable-device-code -e --entries
         -maxrregcount --maxrregcount -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad
         --fmad -default-stream --default-stream -cudart --cudart -cudadevrt --cudadevrt -ldir
         --libdevice-directory -target-dir --target-directory -opt-info --optimization-info -Ofc
         --Ofast-compile -dopt --dopt -ftemplate-backtrace-limit --ftemplate-backtrace-limit
         -ftemplate-depth --ftemplate-depth -static-global-template-stub
         --static-global-template-stub -device-entity-has-hidden-visibility
         --device-entity-has-hidden-visibility -split-compile --split-compile
         -split-compile-extended --split-compile-extended -diag-error --diag-error -diag-suppress
         --diag-suppress -diag-warn --diag-warn -brief-diag --brief-diagnostics -jtd
         --jump-table-density -device-stack-protector --device-stack-protector -compress-mode
         --compress-mode -frandom-seed --frandom-seed",
        Separate(1),
        Keyed,
    ),
    (
        "-c --compile -dc --device-c -dw --device-w -cubin --cubin -fatbin --fatbin -ltoir --ltoir
         -optix-ir --optix-ir -ptx --ptx -MP --generate-dependency-targets -g --debug -G
         --device-debug -lineinfo --generate-line-info -pg --profile -dlto --dlink-time-opt -lto
         --lto -gen-opt-lto --gen-opt-lto -noeh --no-exceptions -shared --shared --m64
         -allow-unsupported-compiler --allow-unsupported-compiler -nohdinitlist
         --no-host-device-initializer-list -nohdmoveforward --no-host-device-move-forward
         -expt-relaxed-constexpr --expt-relaxed-constexpr -extended-lambda --extended-lambda
         -expt-extended-lambda --expt-extended-lambda --forward-unknown-to-host-compiler
         --forward-unknown-to-host-linker --forward-unknown-opts -use_fast_math --use_fast_math
         -extra-device-vectorization --extra-device-vectorization -w --disable-warnings
         -keep-device-functions --keep-device-functions -src-in-ptx --source-in-ptx -restrict
         --restrict --Wreorder --Wdefault-stream-launch --Wmissing-launch-bounds
         --Wext-lambda-captures-this --Wno-deprecated-declarations --Wno-deprecated-gpu-targets
         -res-usage --resource-usage -ewp --extensible-whole-program -no-compress --no-compress
         -err-no --display-error-number -no-err-no --no-display-error-number -reloc-ptx
         --relocatable-ptx --no-align-double -pedantic -pthread",
        Switch,
        Keyed,
    ),
    (WITH_DEPFILE, Switch, Keyed),
    // CMake has nvcc forward these to the host compiler, as if by -Xcompiler.
    ("-W -f -m", Joined, Keyed),
    (
        "-E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies -cuda
         --cuda -dlink --device-link -link --link -lib --lib -run --run -dryrun --dryrun -v
         --verbose -keep --keep -save-temps --save-temps -clean --clean-targets -objtemp
         --objdir-as-tempdir -noprof --dont-use-profile -fdevice-syntax-only --fdevice-syntax-only
         -code-ls --list-gpu-code -arch-ls --list-gpu-arch -h --help -V --version",
        Switch,
        TooHard,
    ),
    (
        "-odir --output-directory -keep-dir --keep-dir -time --time -fdevice-time-trace
         --fdevice-time-trace -optf --options-file",
        Separate(1),
        TooHard,
    ),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let args = nvidia::with_separate_values(TABLE, args);
    let flags = Flags::read(TABLE, &args)?;
    args.iter().try_for_each(|word| check_options(word))?;
    let has = |names: &str| names.split_ascii_whitespace().any(|name| flags.has(name));
    let ending = match Vec::from_iter(PHASES.iter().filter(|(names, _)| has(names)))[..] {
        [(_, ending)] => ending,
        [] => return Err(Uncacheable::TooHard("linking")),
        _ => return Err(Uncacheable::TooHard("more than one phase")),
    };
    // A hash of the source's absolute path goes into the names of internal symbols.
    let mut invocation = flags.invocation(Binding::WorkingFolder)?;
    let [source] = flags.all("").collect::<Vec<_>>()[..] else {
        return Err(Uncacheable::TooHard("more than one source"));
    };
    let named = nvidia::value_of(&flags, OUTPUT)?;
    let output = named.map_or(with_extension(file_name(source), ending), BString::from);
    if named.is_none() {
        invocation.writes(output.clone(), OutputKind::File);
    }
    if has(WITH_DEPFILE) && nvidia::value_of(&flags, DEPFILE)?.is_none() {
        invocation.writes(with_extension(&output, ".d"), OutputKind::Depfile);
    }
    Ok(invocation)
}

/// Options reach the tools through a shell, and some make them ask about the machine or the time.
fn check_options(text: &[u8]) -> Result<(), Uncacheable> {
    let mut words = text.split(|byte| b" \t\n,=\"'".contains(byte));
    if text.find_byteset("$`").is_some() || words.clone().any(|word| word.starts_with(b"~")) {
        return Err(Uncacheable::TooHard("a word for the compiler's shell"));
    }
    if words.clone().any(|word| word == b"native" || word.starts_with(b"native+")) {
        return Err(Uncacheable::TooHard("a native processor"));
    }
    let reports = ["-ftime-", "-fmem-report"];
    if words.clone().any(|word| reports.iter().any(|start| word.starts_with(start.as_bytes()))) {
        return Err(Uncacheable::TooHard("a report of time or memory"));
    }
    let names_file = |word: &[u8]| {
        word.starts_with(b"@")
            || nvidia::RESPONSE_FILE_FLAGS.iter().any(|flag| word == flag.as_bytes())
    };
    if words.any(names_file) {
        return Err(Uncacheable::TooHard("an unusual response file"));
    }
    Ok(())
}

pub fn check_variables(variables: &[Variable]) -> Result<(), Uncacheable> {
    let holds_options = |variable: &&Variable| {
        variable.name.contains_str("_FLAGS") || variable.name.ends_with(b"INCLUDES")
    };
    variables.iter().filter(holds_options).try_for_each(|variable| check_options(&variable.value))
}

/// What it has the host compiler include, in the source and in the files that it generates.
const FORCED_INCLUDES: &str = "#include <stdc-predef.h>\n#include \"cuda_runtime.h\"\n\
    #include <crt/host_runtime.h>\n#include <fatbinary_section.h>\n";

/// Under `-M` it only preprocesses. It prints its own variables, and gcc its folders.
fn query(args: &[BString]) -> Result<Option<Vec<BString>>, NotStored> {
    let args = nvidia::with_separate_values(TABLE, args);
    let dropped =
        PHASES.iter().map(|(names, _)| *names).chain([WITH_DEPFILE, "-w --disable-warnings"]);
    let dropped: Vec<_> = dropped.flat_map(str::split_ascii_whitespace).collect();
    let is_kept = |flag: &&Found| !matches!(flag.role, Writes(_)) && !dropped.contains(&flag.name);
    let flags = Flags::read(TABLE, &args)?;
    let kept = flags.0.iter().filter(is_kept).flat_map(Found::words);
    Ok(Some(
        kept.chain(["-M", "-v", "-Xcompiler", "-v,-Werror=date-time"].map(BString::from)).collect(),
    ))
}

/// gcc adds the files of each of its runs to the depfile that a variable names.
fn plan(request: &SearchRequest) -> Result<Search, NotStored> {
    let args = nvidia::with_separate_values(TABLE, request.args);
    let (flags, answer) = (Flags::read(TABLE, &args)?, request.answer);
    let value = |start| value_of(answer, start).ok_or(NotStored::Unsure("this host compiler"));
    let folders = |start| Ok::<_, NotStored>(value(start)?.split_str(":"));
    value("Using built-in specs.")?;
    let mut search = Search::of(request, directives::scan);
    search_list::adopt(&mut search, answer)?;
    let on_path = |name: &[u8]| {
        let path = folders("#$ PATH=")?.map(|folder| joined(folder, name));
        Ok::<Vec<_>, NotStored>(if name.contains(&b'/') {
            vec![name.into()]
        } else {
            path.collect()
        })
    };
    let command = |with: &str| {
        let line = answer.lines().find(|line| line.contains_str(with)).unwrap_or_default();
        line.strip_prefix(b"#$")
            .unwrap_or(line)
            .trim_ascii_start()
            .split_str(" ")
            .next()
            .unwrap_or_default()
            .replace("\"", "")
    };
    let (host, front_end) = (command(" -D__CUDACC__ "), command("/cc1plus "));
    let tools = ["cudafe++", "fatbinary", "nvlink", "ptxas"].map(str::as_bytes);
    for name in tools.into_iter().chain([&host, value("COLLECT_GCC=")?, &front_end]) {
        search.programs.push(on_path(name)?);
    }
    let assemblers = folders("COMPILER_PATH=")?.map(|folder| joined(folder, b"as"));
    search.programs.push(assemblers.chain(on_path(b"as")?).collect());
    search.programs.push(vec![joined(value("#$ CICC_PATH=")?, b"cicc")]);
    let libraries = flags.last("-ldir").or(flags.last("--libdevice-directory"));
    let libraries = libraries.map_or(value("#$ NVVMIR_LIBRARY_DIR="), |it| Ok(it.as_bytes()))?;
    search.files.push(joined(libraries, b"libdevice.10.bc"));
    search.forbidden.push(joined(folder_of(&front_end), b"specs"));
    let mut preamble = definitions(&flags, "-D");
    preamble.extend(FORCED_INCLUDES.bytes());
    for name in flags.all("-include").chain(flags.all("--pre-include")) {
        preamble.extend(name.split_str(",").flat_map(|it| [b"#include \"", it, b"\"\n"].concat()));
    }
    let library_folders = folders("#$ LD_LIBRARY_PATH=").into_iter().flatten();
    Ok(Search {
        library_folders: library_folders.map(FilePath::new).collect(),
        preamble,
        here: "./",
        depfile_variable: Some("SUNPRO_DEPENDENCIES"),
        depfiles: vec![request.depfile.into()],
        read_depfile: |text| {
            let mut names = Escapes::EXACT.prerequisites(text);
            names.retain(|name| !file_name(name).starts_with(nvidia::TEMPORARY_PREFIX.as_bytes()));
            names
        },
        ..search
    })
}

fn run_in_parallel(args: &[BString]) -> bool {
    let args = nvidia::with_separate_values(TABLE, args);
    args.windows(2).any(|pair| (pair[0] == "-t" || pair[0] == "--threads") && pair[1] != "1")
}

fn recognise_step(program: &[u8], args: &[BString]) -> Option<StepKind> {
    let mut own = [&cicc::COMPILER, &cudafe::COMPILER, &ptxas::COMPILER].into_iter();
    let Some(compiler) = own.find(|step| step.name().as_bytes() == program) else {
        let host = StepKind { compiler: &nvcc_host::COMPILER, shows_names: true, makes_id: false };
        return (host.compiler.parse)(args).is_ok().then_some(host);
    };
    Some(StepKind { compiler, shows_names: false, makes_id: nvidia::makes_module_id(args) })
}
