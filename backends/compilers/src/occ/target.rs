//! What a request compiles for.

use super::error::Error;
use super::language::Family;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u8, pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Spir(Device),
    /// SPIR-V for OpenCL.
    OpenCl(Device),
    Vulkan(Version),
    /// With the PTX version times ten.
    Ptx(Sm, u32),
    Air(Platform, Version),
    Host(Tier),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    Gpu,
    Cpu,
}

/// A generation of NVIDIA's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sm {
    pub number: u32,
    /// The suffix `a`: the code may use what later generations lack.
    pub specific: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Platform {
    MacOs,
    Ios,
    VisionOs,
    IosSimulator,
    VisionOsSimulator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Architecture {
    X86,
    Arm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier(pub Architecture, pub u8);

impl Target {
    pub fn family(self) -> Family {
        match self {
            Self::Spir(_) => Family::Spir,
            Self::OpenCl(_) => Family::OpenCl,
            Self::Vulkan(_) => Family::Vulkan,
            Self::Ptx(..) => Family::Ptx,
            Self::Air(..) => Family::Air,
            Self::Host(_) => Family::Host,
        }
    }

    /// The flags that select it.
    pub fn args(self) -> Vec<String> {
        let (target, sub_target, version) = match self {
            Self::Spir(device) => ("spir", device.to_string(), None),
            Self::OpenCl(device) => ("spirv", device.to_string(), None),
            Self::Vulkan(v) => ("spirv", "vulkan".into(), Some(format!("--vulkan-std={v}"))),
            Self::Ptx(sm, ptx) => ("ptx", sm.to_string(), Some(format!("--ptx-version={ptx}"))),
            Self::Air(os, v) => ("air", os.to_string(), Some(format!("--metal-std={v}"))),
            Self::Host(tier) => ("host", tier.to_string(), None),
        };
        let selected = [format!("--target={target}"), format!("--sub-target={sub_target}")];
        selected.into_iter().chain(version).collect()
    }
}

impl Version {
    pub(super) const VULKAN: &[&str] = &["1.0", "1.1", "1.2", "1.3", "1.4"];
    pub(super) const METAL: &[&str] = &["3.0", "3.1", "3.2", "4.0", "4.1"];

    /// The targets of an archive give versions that no flag's parser has seen.
    pub(super) fn among(self, flag: &'static str, known: &[&str]) -> Result<Self, Error> {
        if known.contains(&self.to_string().as_str()) {
            Ok(self)
        } else {
            Err(Error::value(flag, self, known.join(", ")))
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl FromStr for Version {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (major, minor) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self(major.parse()?, minor.parse()?))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Gpu { "opencl-gpu" } else { "opencl-cpu" })
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "gpu" | "opencl" | "opencl-gpu" => Ok(Self::Gpu),
            "cpu" | "opencl-cpu" => Ok(Self::Cpu),
            _ => {
                let expected = "opencl, opencl-gpu, opencl-cpu or, for spirv, vulkan";
                Err(Error::value("--sub-target", name, expected))
            }
        }
    }
}

impl Sm {
    const NUMBERS: [u32; 23] = [
        50, 52, 53, 60, 61, 62, 70, 72, 73, 75, 80, 82, 86, 87, 88, 89, 90, 100, 101, 103, 110,
        120, 121,
    ];

    /// The first PTX version that can name it.
    pub fn least_ptx(self) -> u32 {
        match self.number {
            100 | 101 => 86,
            120 => 87,
            103 | 121 => 88,
            88 | 110 => 90,
            _ => 80,
        }
    }

    /// No published tool knows sm_73 or sm_82; PTX for the generation before runs on them.
    pub fn known_to_tools(self) -> Self {
        let number = match self.number {
            73 => 72,
            82 => 80,
            number => number,
        };
        Self { number, ..self }
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, if self.specific { "a" } else { "" })
    }
}

impl FromStr for Sm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let digits = name.strip_suffix('a').unwrap_or(name).strip_prefix("sm_");
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(number) if Self::NUMBERS.contains(&number) => {
                Ok(Self { number, specific: name.ends_with('a') && number >= 90 })
            }
            _ => {
                let numbers = Self::NUMBERS.map(|number| number.to_string()).join(" ");
                Err(Error::value("--sub-target", name, format!("sm_N or sm_Na, N of {numbers}")))
            }
        }
    }
}

impl Platform {
    const NAMES: [(Self, &str); 5] = [
        (Self::MacOs, "macos"),
        (Self::Ios, "ios"),
        (Self::VisionOs, "visionos"),
        (Self::IosSimulator, "ios_sim"),
        (Self::VisionOsSimulator, "visionos_sim"),
    ];

    pub fn is_vision(self) -> bool {
        matches!(self, Self::VisionOs | Self::VisionOsSimulator)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let short = name.strip_suffix("ulator").unwrap_or(name);
        let found = Self::NAMES.iter().find(|(_, known)| *known == short);
        let expected = || Self::NAMES.map(|(_, name)| name).join(", ");
        Ok(found.ok_or_else(|| Error::value("--sub-target", name, expected()))?.0)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", if self.0 == Architecture::X86 { "x86" } else { "arm" }, self.1)
    }
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let (architecture, level) = name.split_once('-').unwrap_or((name, "1"));
        match (architecture, level.parse()) {
            ("x86", Ok(level @ 1..=5)) => Ok(Self(Architecture::X86, level)),
            ("arm", Ok(level @ 1..=7)) => Ok(Self(Architecture::Arm, level)),
            _ => Err(Error::value("--sub-target", name, "x86-1 to x86-5, or arm-1 to arm-7")),
        }
    }
}
