//! From the command line as typed to a request.

use super::args::{Args, Backend, Emulation, Goal};
use super::error::Error;
use super::kernel_options::{DebugInfo, KernelOptions, split_build_string};
use super::language::Family::{Air, Host, OpenCl, Ptx, Spir, Vulkan};
use super::language::{Language, stage_of};
use super::nvrtc_options::NvrtcOptions;
use super::request::Request;
use super::shader_options;
use super::switch::{Switch, Switches};
use super::target::{Platform, Sm, Target, Version};
use super::translator_options::{self, TranslatorOptions};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::Word;

/// What `--spirv-opt` runs without a list.
const DEFAULT_PASSES: &str = "O,unify-const,compact-ids,preserve-bindings,preserve-spec-constants";

pub struct Resolved {
    pub request: Request,
    /// The flags that were given but mean nothing for this language and target.
    pub idle: Vec<String>,
}

#[derive(Default)]
struct Idle(Vec<String>);

impl Idle {
    /// The flag's value where it has an effect.
    fn unless<T>(&mut self, applies: bool, flag: &str, value: Option<T>) -> Option<T> {
        if value.is_some() && !applies {
            self.0.push(flag.into());
        }
        value.filter(|_| applies)
    }
}

impl Request {
    /// Reads and checks what [`Self::args`] wrote, or what another program claims to be that.
    pub fn from_args(args: &[BString]) -> Result<Self, Error> {
        let args = Args::read(args)?;
        Ok(args.resolve_with(&args.options)?.request)
    }
}

impl Args {
    pub fn language(&self) -> Result<Language, Error> {
        let source = self.src.as_ref().ok_or(Error::NoSource)?;
        match self.lang.or_else(|| Language::of(source.as_bstr())) {
            None => Err(Error::UnknownLanguage(source.clone())),
            Some(Language::Libfloor) => Err(Error::Libfloor(source.clone())),
            Some(language) => Ok(language),
        }
    }

    pub fn resolve(&self) -> Result<Resolved, Error> {
        // One word may be a whole build string, as an OpenCL program would pass it.
        if let [only] = &self.options[..]
            && let words @ [_, _, ..] = &split_build_string(only)[..]
            && let Ok(resolved) = self.resolve_with(words)
        {
            return Ok(resolved);
        }
        self.resolve_with(&self.options)
    }

    fn resolve_with(&self, options: &[BString]) -> Result<Resolved, Error> {
        let mut idle = Idle::default();
        if self.language()? != Language::Cuda {
            return self.resolve_plain(options, idle);
        }
        // Our own flags win, since an archive sets them for each of its targets.
        let NvrtcOptions { architecture, max_registers, words } = NvrtcOptions::read(options)?;
        let architecture = idle.unless(self.sub_target.is_none(), "-arch", architecture);
        let registers =
            idle.unless(self.cuda_max_registers.is_none(), "-maxrregcount", max_registers);
        let args = Self {
            sub_target: self.sub_target.clone().or(architecture),
            cuda_max_registers: self.cuda_max_registers.or(registers),
            ..self.clone()
        };
        args.resolve_plain(&words, idle)
    }

    fn resolve_plain(&self, options: &[BString], mut idle: Idle) -> Result<Resolved, Error> {
        let language = self.language()?;
        let target = self.resolve_target(language, &mut idle)?;
        let mut request = self.resolve_flags(language, target, &mut idle)?;
        self.add_options(&mut request, options, &mut idle)?;
        Ok(Resolved { request, idle: idle.0 })
    }

    fn resolve_target(&self, language: Language, idle: &mut Idle) -> Result<Target, Error> {
        let sub_target = self.sub_target.as_deref();
        let default = match language.families().first() {
            Some(Spir) => Backend::Spir,
            Some(Ptx) => Backend::Ptx,
            Some(Air) => Backend::Air,
            _ => Backend::Spirv,
        };
        let target = match (self.target.unwrap_or(default), sub_target) {
            (Backend::Spirv, None | Some("vulkan")) => {
                let version = self.vulkan_std.unwrap_or(Version(1, 3));
                Target::Vulkan(version.among("--vulkan-std", Version::VULKAN)?)
            }
            (Backend::Spirv, Some(device)) => Target::OpenCl(device.parse()?),
            (Backend::Spir, _) => Target::Spir(sub_target.unwrap_or("gpu").parse()?),
            (Backend::Host, _) => Target::Host(sub_target.unwrap_or("x86-1").parse()?),
            (Backend::Ptx, _) => {
                let sm: Sm = sub_target.unwrap_or("sm_50").parse()?;
                match self.ptx_version.unwrap_or(80) {
                    ptx @ (80..=88 | 90) => Target::Ptx(sm, ptx.max(sm.least_ptx())),
                    ptx => return Err(Error::value("--ptx-version", ptx, "80 to 88, or 90")),
                }
            }
            (Backend::Air, _) => {
                let platform: Platform = sub_target.unwrap_or("ios").parse()?;
                let least = if platform.is_vision() { Version(3, 2) } else { Version(3, 0) };
                let version = self.metal_std.unwrap_or(Version(3, 1)).max(least);
                Target::Air(platform, version.among("--metal-std", Version::METAL)?)
            }
        };
        let family = target.family();
        if !language.families().contains(&family) {
            let possible: Vec<_> = language.families().iter().map(ToString::to_string).collect();
            return Err(Error::NoRoute { language, target: family, possible: possible.join(", ") });
        }
        idle.unless(family == Vulkan, "--vulkan-std", self.vulkan_std);
        idle.unless(family == Air, "--metal-std", self.metal_std);
        idle.unless(family == Ptx, "--ptx-version", self.ptx_version);
        Ok(target)
    }

    fn resolve_flags(
        &self,
        language: Language,
        target: Target,
        idle: &mut Idle,
    ) -> Result<Request, Error> {
        let family = target.family();
        let mut switches = Switches::default();
        for &switch in &self.switches.0 {
            let flag = format!("--{}", switch.name());
            switches.0.extend(idle.unless(
                switch.has_effect(language, family),
                &flag,
                Some(switch),
            ));
        }
        let (macros, spirv) = (language.has_preprocessor(), matches!(family, OpenCl | Vulkan));
        let graphics = macros && matches!(family, Vulkan | Air);
        let sized = graphics || switches.has(Switch::SubGroups);
        let simd_width = idle.unless(sized, "--simd-width", self.simd_width);
        let images = macros && matches!(family, Spir | OpenCl);
        let image_rw = idle.unless(images, "--image-rw", self.image_rw);
        let compare = idle.unless(macros && family == Ptx, "--depth-compare", self.depth_compare);
        let registers = idle.unless(family == Ptx, "--cuda-max-registers", self.cuda_max_registers);
        let text = idle.unless(spirv, "--spirv-text", self.spirv_text.as_ref());
        let sass = idle.unless(family == Ptx, "--cuda-sass", self.cuda_sass.as_ref());
        idle.unless(
            sass.is_some() || language == Language::Cuda,
            "--cuda-sdk",
            self.cuda_sdk.as_ref(),
        );
        idle.unless(false, "--config", self.config.as_ref());
        let has_header = (language.is_opencl() && family != Vulkan) || language == Language::Cuda;
        let precompile = idle.unless(has_header, "--fubar-pch", self.fubar_pch.then_some(()));
        Ok(Request {
            source: self.source()?,
            language,
            target,
            switches,
            opencl: idle.unless(language.is_opencl(), "--cl-std", self.cl_std),
            simd_width: simd_width.unwrap_or(if graphics { 32 } else { 0 }),
            max_registers: registers.unwrap_or(0),
            read_write_images: image_rw.map_or(images && family == OpenCl, |e| e == Emulation::Hw),
            depth_compare: compare == Some(Emulation::Hw),
            spirv_passes: self.spirv_passes(spirv, idle)?,
            shader_options: Vec::new(),
            kernel_options: KernelOptions::default(),
            translator: TranslatorOptions::default(),
            precompile_header: precompile.is_some(),
            wants_text: text.is_some() || self.out.as_ref().is_some_and(|out| out == "-"),
            wants_sass: sass.is_some(),
            wants_spir_functions: family == Spir && self.verbose > 1,
        })
    }

    fn source(&self) -> Result<BString, Error> {
        match self.src.as_ref().ok_or(Error::NoSource)? {
            source if source == "-" => Err(Error::value("--src", source, "a file")),
            // Compilers would take these for a flag or a response file.
            source if source.starts_with(b"-") || source.starts_with(b"@") => {
                Ok([b"./", source.as_bytes()].concat().into())
            }
            source => Ok(source.clone()),
        }
    }

    fn spirv_passes(&self, applies: bool, idle: &mut Idle) -> Result<Vec<String>, Error> {
        let goal = idle.unless(applies, "--optimize", self.optimize);
        let goal = goal.map(|goal| if goal == Goal::Speed { "O" } else { "Os" });
        let list = idle.unless(applies, "--spirv-opt", self.spirv_opt.as_deref());
        let list = list.map(|list| if list.is_empty() { DEFAULT_PASSES } else { list });
        let flag = |pass: &str| match pass.trim().trim_start_matches('-') {
            name @ ("O" | "Os") => Ok(format!("-{name}")),
            name if name.starts_with(|c: char| c.is_ascii_lowercase()) => Ok(format!("--{name}")),
            _ => Err(Error::value("--spirv-opt", pass, "O, Os or the name of a pass")),
        };
        goal.into_iter().chain(list.iter().flat_map(|list| list.split(','))).map(flag).collect()
    }

    /// Adds what follows `--`, and settles what both a flag and an option can say.
    fn add_options(
        &self,
        request: &mut Request,
        words: &[BString],
        idle: &mut Idle,
    ) -> Result<(), Error> {
        let (translator, rest) = split_off_translator_flags(words);
        let debug = request.switches.0.remove(&Switch::DebugInfo);
        let stage = idle.unless(request.language.is_shader(), "--stage", self.stage.as_deref());
        if request.language.is_shader() {
            let rest: Vec<BString> = rest.into_iter().map(Into::into).collect();
            request.shader_options = shader_options::read(&rest, request.language)?;
            settle_shader(request, stage, debug);
        } else {
            request.kernel_options = KernelOptions::read(&rest, request.language)?;
            settle_kernel(request, debug, idle)?;
        }
        let (mut options, reverse) = TranslatorOptions::read(&translator)?;
        if request.target.family() == OpenCl && request.language != Language::SpirvAssembly {
            let optimise = request.kernel_options.level != Some('0');
            let opencl = request.opencl.unwrap_or(Version(1, 2));
            options.settle(opencl, request.has_debug_info(), optimise)?;
            request.translator = options;
            idle.0.extend(reverse.into_iter().map(Into::into));
        } else {
            idle.0.extend(translator.iter().map(ToString::to_string));
        }
        Ok(())
    }
}

/// A path is no flag, whatever it looks like.
fn split_off_translator_flags(words: &[BString]) -> (Vec<&BStr>, Vec<&BStr>) {
    let mut is_path = false;
    words.iter().map(|word| word.as_bstr()).partition(|word| {
        let is_flag = !is_path;
        is_path = is_flag && ["-I", "-include", "-flimit-file"].iter().any(|flag| word == flag);
        is_flag && translator_options::knows(word)
    })
}

fn settle_shader(request: &mut Request, stage: Option<&str>, debug: bool) {
    const STAGE: &[u8] = b"-fshader-stage=";
    let chosen = |word: &Word| matches!(word, Word::Text(text) if text.starts_with(STAGE));
    if !request.shader_options.iter().any(chosen)
        && let Some(stage) = stage.or_else(|| stage_of(request.source.as_bstr()))
    {
        request.shader_options.insert(0, Word::Text([STAGE, stage.as_bytes()].concat().into()));
    }
    if debug && !request.has_debug_info() {
        request.shader_options.push(Word::Text("-g".into()));
    }
}

fn settle_kernel(request: &mut Request, debug: bool, idle: &mut Idle) -> Result<(), Error> {
    let family = request.target.family();
    let options = &mut request.kernel_options;
    if debug {
        options.debug = options.debug.max(DebugInfo::Lines);
    }
    if options.narrow && matches!(family, Ptx | Host | Vulkan) {
        return Err(Error::Conflict("-triple applies only to spir and to spirv for OpenCL"));
    }
    match request.language {
        Language::SpirvAssembly => {
            idle.unless(false, "-O (see --optimize)", options.level.take());
        }
        Language::OpenClC | Language::OpenClCpp => {
            let device = request.opencl.unwrap_or(Version(1, 2));
            let default = match (request.language, device.0) {
                (Language::OpenClCpp, 2) => "CLC++1.0",
                (Language::OpenClCpp, _) => "CLC++2021",
                (_, 1) => "CL1.2",
                (_, 2) => "CL2.0",
                _ => "CL3.0",
            };
            let standard = options.standard.get_or_insert(default.into()).as_str();
            let cpp = standard.starts_with("CLC++");
            request.language = if cpp { Language::OpenClCpp } else { Language::OpenClC };
            request.opencl = Some(device.max(match standard {
                "CL2.0" | "CLC++1.0" => Version(2, 0),
                "CL3.0" | "CLC++2021" => Version(3, 0),
                _ => Version(1, 2),
            }));
        }
        _ => {}
    }
    Ok(())
}
