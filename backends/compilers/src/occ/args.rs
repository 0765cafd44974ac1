//! The command line as typed.

use super::error::Error;
use super::language::{Language, STAGES};
use super::switch::Switches;
use super::target::Version;
use super::translator_options;
use bstr::{BString, ByteSlice};
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    Spir,
    Spirv,
    Ptx,
    Air,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Emulation {
    Sw,
    Hw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Goal {
    Speed,
    Size,
}

/// Compiles a shader or kernel through the cache, with the flags of libfloor's occ.
#[derive(Clone, Debug, Default, Parser)]
#[command(
    name = "shadercache",
    version,
    no_binary_name = true,
    args_override_self = true,
    override_usage = "shadercache --src FILE [--target T] [--out FILE] [FLAGS] [-- OPTIONS]",
    after_help = "OPTIONS go to the front end: -D, -I, glslc's flags for GLSL and HLSL, OpenCL's \
                  build options and llvm-spirv's flags for kernels."
)]
pub struct Args {
    /// The source
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub src: Option<BString>,
    /// The result; `-` prints it as text [default: named after the source]
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub out: Option<BString>,
    /// The source's language [default: by its extension]
    #[arg(long, ignore_case = true)]
    pub lang: Option<Language>,
    /// The stage of a GLSL or HLSL source [default: by its extension]
    #[arg(long, value_parser = STAGES)]
    pub stage: Option<String>,
    /// [default: spir for OpenCL C and LLVM IR, ptx for CUDA, air for Metal, else spirv]
    #[arg(long)]
    pub target: Option<Backend>,
    /// spirv: vulkan, opencl, opencl-gpu, opencl-cpu; spir: gpu, cpu; ptx: sm_50 to sm_121a;
    /// air: ios, macos, visionos, ios_sim, visionos_sim; host: x86-1 to x86-5, arm-1 to arm-7
    #[arg(long, value_name = "NAME")]
    pub sub_target: Option<String>,
    /// The OpenCL version [default: 1.2]
    #[arg(long, value_name = "V", value_parser = version(&["1.2", "2.0", "2.1", "2.2", "3.0"]))]
    pub cl_std: Option<Version>,
    /// [default: 1.3]
    #[arg(long, value_name = "V", value_parser = version(Version::VULKAN))]
    pub vulkan_std: Option<Version>,
    /// [default: 3.1]
    #[arg(long, value_name = "V", value_parser = version(Version::METAL))]
    pub metal_std: Option<Version>,
    /// 80 to 88, or 90; raised to the least that the SM needs [default: 80]
    #[arg(long, value_name = "N")]
    pub ptx_version: Option<u32>,
    #[command(flatten)]
    pub switches: Switches,
    /// The size of a sub-group
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8))]
    pub simd_width: Option<u8>,
    /// Whether the device compares depth values while sampling [default: sw]
    #[arg(long)]
    pub depth_compare: Option<Emulation>,
    /// Whether the device has read-write images [default: sw for spir, hw for spirv]
    #[arg(long)]
    pub image_rw: Option<Emulation>,
    /// Optimise SPIR-V with spirv-opt
    #[arg(long, alias = "optimise", value_name = "GOAL")]
    pub optimize: Option<Goal>,
    /// Run spirv-opt with these passes, or with a default list
    #[arg(long, value_name = "A,B", num_args = 0..=1, default_missing_value = "")]
    pub spirv_opt: Option<String>,
    /// Also write the SPIR-V as text
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub spirv_text: Option<BString>,
    /// The most registers that a thread may use
    #[arg(long, value_name = "N")]
    pub cuda_max_registers: Option<u8>,
    /// Also write a cubin beside the result, and its disassembly here
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub cuda_sass: Option<BString>,
    /// Take ptxas and cuobjdump from DIR/bin
    #[arg(long, value_name = "DIR", value_parser = path())]
    pub cuda_sdk: Option<BString>,
    /// Load the result on this machine's driver
    #[arg(long)]
    pub test: bool,
    /// Load an existing binary on this machine's driver
    #[arg(long, value_names = ["FILE", "INFO"], num_args = 1..=2, value_parser = path())]
    #[arg(action = clap::ArgAction::Set)]
    pub test_bin: Vec<BString>,
    /// Build an archive for the set all, minimal or graphics, or for the targets of a JSON file
    #[arg(long, value_name = "TARGETS", value_parser = path())]
    pub fubar: Option<BString>,
    /// The archive's compile options, as JSON
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub fubar_options: Option<BString>,
    /// Compress the archive
    #[arg(long)]
    pub fubar_compress: bool,
    /// Precompile the built-in header of each target
    #[arg(long)]
    pub fubar_pch: bool,
    /// The archive's format: 7, or 4 [default: 7]
    #[arg(long, value_name = "N")]
    pub fubar_version: Option<u32>,
    /// Print an archive's targets, functions and code
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub fubar_dis: Option<BString>,
    /// Print only the functions whose names start so
    #[arg(long, value_name = "PREFIX", requires = "fubar_dis")]
    pub fubar_dis_filter: Option<String>,
    /// Print only this entry, counted from 0
    #[arg(long, value_name = "N", requires = "fubar_dis")]
    pub fubar_dis_index: Option<usize>,
    /// Print only this back end's entries
    #[arg(long, value_name = "NAME", requires = "fubar_dis")]
    #[arg(value_parser = ["cuda", "host", "metal", "opencl", "vulkan"])]
    pub fubar_dis_backend: Option<String>,
    /// Also load the entries on this machine's drivers
    #[arg(long, requires = "fubar_dis")]
    pub fubar_dis_load: bool,
    /// libfloor's configuration, which names nothing that is used here.
    #[arg(long, hide = true, value_parser = path())]
    pub config: Option<BString>,
    /// Say whether it was a hit; -vv also lists the functions
    #[arg(short, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// What follows `--`.
    #[arg(skip)]
    pub options: Vec<BString>,
}

fn path() -> impl TypedValueParser<Value = BString> {
    OsStringValueParser::new().try_map(|path| {
        if path.is_empty() { Err("it is empty") } else { Ok(path.into_encoded_bytes().into()) }
    })
}

fn version(known: &'static [&'static str]) -> impl TypedValueParser<Value = Version> {
    PossibleValuesParser::new(known).try_map(|text| text.parse::<Version>())
}

impl Args {
    /// Reads the arguments after the program's name.
    pub fn read(args: &[BString]) -> Result<Self, Error> {
        let end = args.iter().position(|word| word == "--").unwrap_or(args.len());
        // The translator's flags look like ours, so they are welcome on either side of `--`.
        let (translator, own): (Vec<_>, Vec<_>) =
            args[..end].iter().partition(|word| translator_options::knows(word.as_bstr()));
        // On Unix nothing is lost.
        let own = own.into_iter().map(|word| word.to_os_str_lossy());
        let mut read = Self::try_parse_from(own).map_err(one_line)?;
        read.options = translator.into_iter().chain(args.iter().skip(end + 1)).cloned().collect();
        Ok(read)
    }
}

fn one_line(error: clap::Error) -> Error {
    let text = error.to_string();
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        return Error::Shown(text);
    }
    let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    Error::Syntax(lines.map(str::trim).collect::<Vec<_>>().join(" "))
}
