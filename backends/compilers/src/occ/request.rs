//! One compile for one target.

use super::kernel_options::{DebugInfo, KernelOptions};
use super::language::{Family, Language, STAGES};
use super::switch::{Switch, Switches};
use super::target::{Target, Version};
use super::translator_options::TranslatorOptions;
use bstr::BString;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use shadercache_model::{Binding, Invocation, OutputKind, Word};

/// What a build can make. Its number is that of the output in the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Binary,
    /// An encoded `Functions` message.
    Functions,
    /// The binary as text, on request.
    Text,
    Cubin,
    Sass,
    /// The program's string constants, which no caller wants. The binary may spell them in any way,
    /// so this is where the cache sees that a result holds one of the caller's paths.
    Strings,
}

impl Product {
    pub const ALL: [Self; 6] =
        [Self::Binary, Self::Functions, Self::Text, Self::Cubin, Self::Sass, Self::Strings];
}

/// Holds only what can change the result: two requests that differ in nothing else are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub source: BString,
    pub language: Language,
    pub target: Target,
    pub switches: Switches,
    /// The device's OpenCL version, for the OpenCL languages.
    pub opencl: Option<Version>,
    /// 0 if it is not known.
    pub simd_width: u8,
    /// 0 for no limit.
    pub max_registers: u8,
    pub read_write_images: bool,
    pub depth_compare: bool,
    /// The flags for spirv-opt.
    pub spirv_passes: Vec<String>,
    /// For GLSL and HLSL: flags for glslc.
    pub shader_options: Vec<Word>,
    pub kernel_options: KernelOptions,
    pub translator: TranslatorOptions,
    pub precompile_header: bool,
    pub wants_text: bool,
    pub wants_sass: bool,
    /// Whether to list the functions of SPIR, where that takes a stage of its own.
    pub wants_spir_functions: bool,
}

impl Request {
    /// The form in which a client hands it to its own daemon, which then need not parse it.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// `None` unless `encoded` is the request that has these `args`, as it may not be if another
    /// build wrote it. Its values are not checked, so it must not come from the network.
    pub fn decode(encoded: &[u8], args: &[BString]) -> Option<Self> {
        postcard::from_bytes(encoded).ok().filter(|request: &Self| request.args() == args)
    }

    /// The normalised arguments. They name no output: the caller knows where each product goes.
    pub fn args(&self) -> Vec<BString> {
        self.words().into_iter().map(Word::into_spelling).collect()
    }

    /// Its outputs are the [`Product`]s, under names that are the same for every caller.
    pub fn invocation(&self) -> Invocation {
        // Bitcode holds the source's path, at no byte boundary.
        let holds_paths = self.has_debug_info() || self.target.family() == Family::Spir;
        let binding = match self.target.family() {
            // What Apple's compiler records is not known.
            Family::Air => Binding::WorkingFolder,
            _ if holds_paths => Binding::Inputs,
            _ => Binding::Free,
        };
        let mut invocation = Invocation { words: self.words(), binding, ..Invocation::default() };
        for product in Product::ALL {
            invocation.writes(format!("/.shadercache/product-{product:?}"), OutputKind::File);
        }
        invocation
    }

    /// Replaces each path of an input for which `new` gives another spelling.
    pub fn respell_paths(&mut self, new: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        if let Some(source) = new(&self.source) {
            self.source = source.into();
        }
        let of_shader = self.shader_options.iter_mut().filter_map(|word| match word {
            Word::Source(path) | Word::File(path) | Word::Folder(path) => Some(path),
            Word::Text(_) | Word::Output(_) => None,
        });
        let KernelOptions { folders, includes, .. } = &mut self.kernel_options;
        for path in of_shader.chain(folders).chain(includes) {
            if let Some(spelling) = new(path) {
                *path = spelling.into();
            }
        }
    }

    pub fn has(&self, switch: Switch) -> bool {
        self.switches.has(switch)
    }

    pub fn has_debug_info(&self) -> bool {
        self.kernel_options.debug != DebugInfo::None
            || self.shader_options.contains(&Word::Text("-g".into()))
    }

    /// Where the result goes without `--out`: into the working folder, named after the source.
    pub fn default_output(&self) -> BString {
        let name = shadercache_model::file_name(&self.source);
        let extension = self.target.family().extension();
        let (stem, last) = match name.iter().rposition(|&c| c == b'.') {
            Some(dot) => (&name[..dot], &name[dot + 1..]),
            None => (name, &b""[..]),
        };
        // a.vert and a.frag must not share a result, and a.bc must not replace itself.
        let keeps = |word: &str| word.as_bytes().eq_ignore_ascii_case(last);
        let whole = keeps(extension) || STAGES.into_iter().any(keeps);
        [if whole { name } else { stem }, b".", extension.as_bytes()].concat().into()
    }

    fn words(&self) -> Vec<Word> {
        let text = |text: String| Word::Text(text.into());
        let mut words = vec![text("--src".into()), Word::Source(self.source.clone().into())];
        words.extend(self.flags().into_iter().map(text));
        words.push(text("--".into()));
        words.extend(self.shader_options.iter().cloned());
        words.extend(self.kernel_options.words(self.language));
        words.extend(self.translator.args().into_iter().map(text));
        words
    }

    fn flags(&self) -> Vec<String> {
        let language = self.language.to_possible_value();
        let mut flags: Vec<_> =
            language.iter().map(|l| format!("--lang={}", l.get_name())).collect();
        flags.extend(self.target.args());
        flags.extend(self.switches.0.iter().map(|switch| format!("--{}", switch.name())));
        flags.extend(self.opencl.map(|version| format!("--cl-std={version}")));
        flags.push(format!("--simd-width={}", self.simd_width));
        flags.push(format!("--cuda-max-registers={}", self.max_registers));
        flags.push(format!("--image-rw={}", if self.read_write_images { "hw" } else { "sw" }));
        if !self.spirv_passes.is_empty() {
            flags.push(format!("--spirv-opt={}", self.spirv_passes.join(",")));
        }
        let asked = [
            (self.depth_compare, "--depth-compare=hw"),
            (self.precompile_header, "--fubar-pch"),
            (self.wants_text, "--out=-"),
            (self.wants_sass, "--cuda-sass=-"),
            (self.wants_spir_functions, "-vv"),
        ];
        flags.extend(asked.iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_string()));
        flags
    }
}
