//! The options of ShaderMake's command line that shape its outputs, under its own names.

use super::blobs::Formats;
use std::path::PathBuf;

pub const SHADER_MODEL: &str = "a shader model, such as 6_5";
const DEFAULT_EXTENSIONS: [&str; 2] = ["SPV_EXT_descriptor_indexing", "KHR"];

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "For a ShaderMake config", rename_all = "camelCase")]
pub struct ShaderMakeOptions {
    /// Another way to name the target
    #[arg(short, long, value_parser = ["DXIL", "SPIRV"], conflicts_with = "target")]
    platform: Option<String>,
    #[command(flatten)]
    pub formats: Formats,
    /// For the lines that name none [default: 6_5]
    #[arg(short = 'm', long, value_name = "M_N")]
    #[arg(value_parser = |text: &str| shader_model(text).ok_or(format!("expected {SHADER_MODEL}")))]
    pub shader_model: Option<(u16, u16)>,
    /// For the lines that name none [default: 3]
    #[arg(short = 'O', long, value_name = "LEVEL")]
    pub optimization: Option<u8>,
    /// More arguments for the compiler, with spaces between them
    #[arg(short = 'X', long, value_name = "WORDS", allow_hyphen_values = true)]
    pub compiler_options: Vec<String>,
    /// Treat warnings as errors
    #[arg(long = "WX")]
    warnings_are_errors: bool,
    /// Assume that all resources are bound
    #[arg(long)]
    all_resources_bound: bool,
    /// Write debug information, for DXIL into a folder named PDB
    #[arg(long = "PDB")]
    pub pdb: bool,
    /// Put debug information into the binary
    #[arg(long = "embedPDB")]
    embed_pdb: bool,
    /// Leave reflection data out of DXIL
    #[arg(long)]
    strip_reflection: bool,
    /// Pack matrices by rows
    #[arg(long)]
    matrix_row_major: bool,
    /// Compile as HLSL 2021
    #[arg(long)]
    hlsl2021: bool,
    /// Have slangc read the sources as HLSL
    #[arg(long = "slangHLSL")]
    slang_hlsl: bool,
    /// The folder of the sources, seen from the config's
    #[arg(long, value_name = "DIR")]
    pub source_dir: Option<PathBuf>,
    /// The ending of the outputs, with its dot [default: .dxil or .spirv]
    #[arg(long, value_name = "ENDING")]
    pub output_ext: Option<String>,
    /// Leave the sources' folders out of the outputs' paths
    #[arg(long)]
    pub flatten: bool,
    /// The layout of buffers in SPIR-V
    #[arg(long, value_name = "LAYOUT", value_parser = ["dx", "gl", "scalar"])]
    pub vulkan_memory_layout: Option<String>,
    /// [default: 1.3]
    #[arg(long, value_name = "V")]
    pub vulkan_version: Option<String>,
    /// Allow this extension, beside KHR and SPV_EXT_descriptor_indexing
    #[arg(long, value_name = "NAME")]
    spirv_ext: Vec<String>,
    /// The binding of register s0 in SPIR-V [default: 100]
    #[arg(long, value_name = "N")]
    s_reg_shift: Option<u32>,
    /// The binding of register t0 [default: 200]
    #[arg(long, value_name = "N")]
    t_reg_shift: Option<u32>,
    /// The binding of register b0 [default: 300]
    #[arg(long, value_name = "N")]
    b_reg_shift: Option<u32>,
    /// The binding of register u0 [default: 400]
    #[arg(long, value_name = "N")]
    u_reg_shift: Option<u32>,
    /// Shift no registers
    #[arg(long)]
    no_reg_shifts: bool,
}

/// These steer ShaderMake's progress, or its guesses of what is out of date. They are taken, so
/// that a project's command line can stay as it is.
#[derive(clap::Args)]
#[command(rename_all = "camelCase")]
pub struct IdleOptions {
    #[arg(short, long, hide = true)]
    force: bool,
    #[arg(long, hide = true)]
    serial: bool,
    #[arg(long = "continue", hide = true)]
    continue_on_error: bool,
    #[arg(long, hide = true)]
    colorize: bool,
    #[arg(long, hide = true)]
    verbose: bool,
    #[arg(long, hide = true)]
    compact_progress: bool,
    #[arg(long, hide = true)]
    slang: bool,
    #[arg(long, hide = true)]
    project: Option<String>,
    #[arg(long, hide = true)]
    retry_count: Option<u32>,
    #[arg(long, hide = true)]
    relaxed_include: Vec<PathBuf>,
}

impl ShaderMakeOptions {
    /// SPIR-V is the default of every compiler here, each of which has its own word for it.
    pub fn target(&self) -> Option<&'static str> {
        (self.platform.as_deref() == Some("DXIL")).then_some("dxil")
    }

    pub fn shifts(&self) -> Vec<(char, u32)> {
        if self.no_reg_shifts {
            return Vec::new();
        }
        vec![
            ('s', self.s_reg_shift.unwrap_or(100)),
            ('t', self.t_reg_shift.unwrap_or(200)),
            ('b', self.b_reg_shift.unwrap_or(300)),
            ('u', self.u_reg_shift.unwrap_or(400)),
        ]
    }

    pub fn extensions(&self) -> Vec<&str> {
        DEFAULT_EXTENSIONS.into_iter().chain(self.spirv_ext.iter().map(String::as_str)).collect()
    }

    /// The names of those that are on.
    pub fn switches(&self) -> Vec<&'static str> {
        let switches = [
            ("--WX", self.warnings_are_errors),
            ("--allResourcesBound", self.all_resources_bound),
            ("--PDB", self.pdb),
            ("--embedPDB", self.embed_pdb),
            ("--stripReflection", self.strip_reflection),
            ("--matrixRowMajor", self.matrix_row_major),
            ("--hlsl2021", self.hlsl2021),
            ("--slangHLSL", self.slang_hlsl),
        ];
        switches.into_iter().filter(|&(_, is_on)| is_on).map(|(name, _)| name).collect()
    }
}

pub fn shader_model(text: &str) -> Option<(u16, u16)> {
    let (major, minor) = text.split_once('_')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}
