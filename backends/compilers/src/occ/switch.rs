//! The flags without a value that shape a result, and where each has an effect.

use super::language::Family::{Air, Host, OpenCl, Ptx, Spir, Vulkan};
use super::language::{Family, Language};
use clap::{Arg, ArgAction, ArgMatches};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

macro_rules! switches {
    ($($variant:ident $name:literal $families:expr, $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Switch { $($variant),* }

        const TABLE: &[(Switch, &str, &[Family], &str)] =
            &[$((Switch::$variant, $name, $families, $help)),*];
    };
}

const ALL: &[Family] = &[Spir, OpenCl, Vulkan, Ptx, Air, Host];
const KHRONOS: &[Family] = &[Spir, OpenCl, Vulkan];
const GRAPHICS: &[Family] = &[Vulkan, Air];
const WORKER: &[Family] = &[Ptx, Host];

switches! {
    Warnings "warnings" ALL, "Turn on more warnings";
    Assert "assert" ALL, "Turn on assertions";
    DebugInfo "emit-debug-info" &[OpenCl, Vulkan, Ptx, Air, Host], "Emit line tables";
    Strip "strip" &[OpenCl, Vulkan], "Remove names and debug info from SPIR-V";
    NoDouble "no-double" KHRONOS, "The device has no double precision";
    Atomics64 "64-bit-atomics" KHRONOS, "The device has 64-bit atomics";
    ExtendedAtomics64 "ext-64-bit-atomics" KHRONOS, "The device has extended 64-bit atomics";
    FloatAtomics "32-bit-float-atomics" &[Vulkan], "The device has float atomics";
    SubGroups "sub-groups" &[Spir, OpenCl], "The device has sub-groups";
    Workarounds "workarounds" &[OpenCl], "Ask the source for its parameter workaround";
    SoftPrintf "soft-printf" GRAPHICS, "Ask the source for its own printf";
    Barycentric "barycentric-coord" GRAPHICS, "The device has barycentric coordinates";
    MeshShading "mesh-shading" GRAPHICS, "The device has task and mesh shaders";
    Condense "debug-preprocess-condense" &[Air], "With debug info, compile preprocessed Metal";
    KeepComments "debug-preprocess-preserve-comments" &[Air], "Keep comments when condensing";
    LongPointers "cuda-no-short-ptr" &[Ptx], "Use 64-bit pointers in every address space";
    NoAlloca "error-on-alloca" WORKER, "Fail if a stack allocation remains";
    NoPointerAlloca "error-on-ptr-type-alloca" WORKER, "Fail if one that holds pointers remains";
    NoPointerCasts "error-on-ptr-int-casts" WORKER, "Fail if a pointer/integer cast remains";
    RestrictVectorization "metal-restrictive-vectorization" &[], "";
    NoUniformControlFlow "no-vulkan-subgroup-uniform-cf" &[], "";
    FewInlineBlocks "vulkan-low-iub" &[], "";
    FewDescriptorSets "vulkan-low-ds" &[], "";
    PointerWorkarounds "vulkan-ptr-workarounds" &[], "";
    UntypedPointers "vulkan-untyped-pointers" &[], "";
}

impl Switch {
    /// Without its dashes.
    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    pub fn has_effect(self, language: Language, family: Family) -> bool {
        let reaches_language = match self {
            Self::Strip | Self::NoDouble | Self::LongPointers => true,
            Self::NoAlloca | Self::NoPointerAlloca | Self::NoPointerCasts => true,
            Self::Condense | Self::KeepComments => language == Language::Metal,
            Self::Warnings => language.has_preprocessor() && !language.is_shader(),
            _ => language.has_preprocessor(),
        };
        reaches_language && TABLE[self as usize].2.contains(&family)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switches(pub BTreeSet<Switch>);

impl Switches {
    pub fn has(&self, switch: Switch) -> bool {
        self.0.contains(&switch)
    }

    pub fn set(&mut self, switch: Switch, on: bool) {
        if on {
            self.0.insert(switch);
        } else {
            self.0.remove(&switch);
        }
    }
}

impl clap::Args for Switches {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let doubles = flag("with-double").help("Undo --no-double").overrides_with("no-double");
        // Those that steer passes of libfloor's own compiler are accepted, but not advertised.
        let table = TABLE.iter().map(|row| flag(row.1).help(row.3).hide(row.2.is_empty()));
        command.args(table).arg(doubles)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Switches {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(TABLE.iter().filter(|row| matches.get_flag(row.1)).map(|row| row.0).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
