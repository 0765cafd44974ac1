//! The config files of NVIDIA's ShaderMake: one shader a line, with `{a,b}` for permutations.

use super::job::{Dialect, Job, contained};
use super::manifest::merge_args;
use super::plan::{Common, Group, Mistake, Parsed, Setting, as_text};
use bstr::ByteSlice;
use shadercache_compilers::libstdcxx_hash;
use std::path::Path;
use std::sync::Arc;

/// ShaderMake's profiles, with glslc's and Slang's names of their stages.
const PROFILES: [(&str, &str, &str); 8] = [
    ("vs", "vert", "vertex"),
    ("ps", "frag", "fragment"),
    ("gs", "geom", "geometry"),
    ("hs", "tesc", "hull"),
    ("ds", "tese", "domain"),
    ("cs", "comp", "compute"),
    ("ms", "mesh", "mesh"),
    ("as", "task", "amplification"),
];

/// Where ShaderMake puts each class of register in SPIR-V, for dxc and Slang and for glslc.
const SHIFTS: &str =
    "-fvk-s-shift 100 all -fvk-t-shift 200 all -fvk-b-shift 300 all -fvk-u-shift 400 all";
const GLSLC_SHIFTS: &str = "-fsampler-binding-base 100 -ftexture-binding-base 200 \
    -fcbuffer-binding-base 300 -fuav-binding-base 400 -fhlsl-iomap";

struct ConfigLine {
    line: usize,
    setting: Arc<Setting>,
    /// Each is the choices for one stretch of the line.
    pieces: Vec<Vec<String>>,
}

pub fn parse(file: &[u8], folder: &Path, common: &Common) -> Result<Parsed, Mistake> {
    let out_dir = common.out_dir.clone().unwrap_or_else(|| folder.join("out"));
    let setting = Arc::new(Setting {
        folder: folder.into(),
        out_dir: out_dir.clone(),
        common: common.clone(),
    });
    let mut groups: Vec<Box<dyn Group>> = Vec::new();
    // The open conditions, each with its line.
    let mut open: Vec<(usize, bool)> = Vec::new();
    let mut has_shaders = false;
    for (line, bytes) in (1..).zip(file.lines()) {
        let text = as_text(without_comment(bytes), line)?.trim();
        let mistake = |problem: &str| Mistake { line, problem: problem.into() };
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["#if", value @ ("0" | "1")] => open.push((line, value == "1")),
            ["#ifdef", name] => {
                let defines = |define: &String| define.split('=').next() == Some(name);
                open.push((line, common.defines.iter().any(defines)));
            }
            ["#else"] => open.last_mut().ok_or_else(|| mistake("#else has no #if"))?.1 ^= true,
            ["#endif"] => drop(open.pop().ok_or_else(|| mistake("#endif has no #if"))?),
            _ if text.starts_with('#') => {
                return Err(mistake("expected #if 0, #if 1, #ifdef NAME, #else or #endif"));
            }
            _ if open.iter().all(|&(_, holds)| holds) => {
                let pieces = pieces(text).ok_or_else(|| mistake("a { has no }"))?;
                groups.push(Box::new(ConfigLine { line, setting: setting.clone(), pieces }));
            }
            _ => has_shaders = true,
        }
    }
    match open.pop() {
        Some((line, _)) => Err(Mistake { line, problem: "this condition has no #endif".into() }),
        None if groups.is_empty() && !has_shaders => {
            Err(Mistake { line: 1, problem: "the config names no shader".into() })
        }
        None => Ok(Parsed { groups, out_dir }),
    }
}

/// A comment may be in any encoding.
fn without_comment(line: &[u8]) -> &[u8] {
    let starts_word = |&at: &usize| {
        let is_quoted = line[..at].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        !is_quoted && line[..at].last().is_none_or(u8::is_ascii_whitespace)
    };
    &line[..line.find_iter("//").find(starts_word).unwrap_or(line.len())]
}

fn pieces(mut rest: &str) -> Option<Vec<Vec<String>>> {
    let mut pieces = Vec::new();
    while let Some((text, braced)) = rest.split_once('{') {
        let choices;
        (choices, rest) = braced.split_once('}')?;
        pieces.push(choices.split(',').map(|choice| [text, choice.trim()].concat()).collect());
    }
    pieces.push(vec![rest.into()]);
    Some(pieces)
}

/// Splits at blanks outside double quotes. Backslashes are part of paths.
fn words(line: &str) -> Vec<String> {
    let mut quoted = false;
    let words = line.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// One permutation's options.
#[derive(Default)]
struct Options {
    source: String,
    profile: String,
    entry: String,
    defines: Vec<String>,
    folder: Option<String>,
    suffix: String,
    level: String,
    model: String,
    for_dxil: Vec<String>,
    for_spirv: Vec<String>,
}

impl Options {
    fn read(line: &str) -> Result<Self, String> {
        let mut words = words(line).into_iter();
        let source = words.next().ok_or("the line names no shader")?.replace('\\', "/");
        let (entry, level, model) = ("main".into(), "3".into(), "6_5".into());
        let mut options = Self { source, entry, level, model, ..Self::default() };
        while let Some(word) = words.next() {
            let (flag, joined) = match word.starts_with("--") {
                true => word.split_once('=').unwrap_or((&word, "")),
                false => word.split_at_checked(2).unwrap_or((&word, "")),
            };
            let slot = match flag {
                "-T" | "--profile" => &mut options.profile,
                "-E" | "--entryPoint" => &mut options.entry,
                "-D" | "--define" => options.defines.push_mut(String::new()),
                "-o" | "--output" => options.folder.insert(String::new()),
                "-s" | "--outputSuffix" => &mut options.suffix,
                "-O" | "--optimization" => &mut options.level,
                "-m" | "--shaderModel" => &mut options.model,
                "--compilerOptionsDXIL" => options.for_dxil.push_mut(String::new()),
                "--compilerOptionsSPIRV" => options.for_spirv.push_mut(String::new()),
                _ => return Err(format!("`{word}` is not an option of a config line")),
            };
            let value = if joined.is_empty() { words.next() } else { Some(joined.into()) };
            *slot = value.ok_or_else(|| format!("{flag} lacks its value"))?;
        }
        match (options.profile.as_str(), options.level.as_str()) {
            ("", _) => Err("the line has no profile, such as `-T cs`".into()),
            (_, "0" | "1" | "2" | "3") => Ok(options),
            (_, level) => Err(format!("the optimisation level is 0 to 3, not {level}")),
        }
    }

    /// As ShaderMake names it, without the extension.
    fn output(&self) -> String {
        let stem = contained(Path::new(&self.source)).with_extension("");
        let mut name = match &self.folder {
            Some(folder) => {
                Path::new(&folder.replace('\\', "/")).join(stem.file_name().unwrap_or_default())
            }
            None => stem,
        }
        .display()
        .to_string();
        if self.entry != "main" {
            name += &format!("_{}", self.entry);
        }
        name += &self.suffix;
        if !self.defines.is_empty() {
            let mut sorted = self.defines.clone();
            sorted.sort();
            let hash = libstdcxx_hash(sorted.join(" ").as_bytes());
            name += &format!("_{:08X}", (hash ^ hash >> 32) as u32);
        }
        name
    }

    /// The stage, and the flags that ShaderMake would add by default.
    fn spelled(&self, dialect: Dialect, spirv: bool) -> Result<(Option<String>, String), String> {
        let Self { profile, level, model, .. } = self;
        let known = PROFILES.iter().find(|(name, ..)| name == profile);
        let optimize = if level == "0" { "-O0" } else { "-O" };
        let shifts = if spirv { SHIFTS } else { "" };
        Ok(match (dialect, known) {
            (_, None) if profile != "lib" => return Err(format!("`{profile}` is not a profile")),
            (Dialect::Dxc, _) => {
                let environment = if spirv { "-fspv-target-env=vulkan1.3" } else { "" };
                let number: Vec<u32> = model.split('_').flat_map(str::parse).collect();
                let halves = if number[..] >= [6, 2][..] { "-enable-16bit-types" } else { "" };
                (
                    Some(format!("{profile}_{model}")),
                    format!("-O{level} {halves} {environment} {shifts}"),
                )
            }
            (Dialect::Slang, _) => {
                let naming = if spirv { "-fvk-use-entrypoint-name" } else { "" };
                (
                    known.map(|names| names.2.into()),
                    format!("-profile sm_{model} -O{level} {naming} {shifts}"),
                )
            }
            (Dialect::Occ, Some(names)) => {
                (Some(names.1.into()), format!("-- {GLSLC_SHIFTS} {optimize}"))
            }
            (Dialect::Glslc, Some(names)) => {
                (Some(names.1.into()), format!("{GLSLC_SHIFTS} {optimize}"))
            }
            _ => return Err("this line needs `--compiler dxc` or `--compiler slangc`".into()),
        })
    }
}

impl Group for ConfigLine {
    fn line(&self) -> usize {
        self.line
    }

    fn axes(&self) -> Vec<usize> {
        self.pieces.iter().map(Vec::len).collect()
    }

    fn job(&self, picks: &[usize]) -> Result<Option<Job>, String> {
        let Setting { folder, out_dir, common } = &*self.setting;
        let text: String =
            self.pieces.iter().zip(picks).map(|(choices, &at)| &*choices[at]).collect();
        let options = Options::read(&text)?;
        let dialect = Dialect::of(common.compiler.as_deref());
        let needs_target = matches!(dialect, Dialect::Dxc | Dialect::Slang);
        let target = common.target.clone().or_else(|| needs_target.then(|| "spirv".into()));
        let source = folder.join(&options.source);
        let extension = dialect.extension(&source, target.as_deref());
        let spirv = extension == "spv";
        let (stage, flags) = options.spelled(dialect, spirv)?;
        let own = if spirv { &options.for_spirv } else { &options.for_dxil };
        let args = flags
            .split_whitespace()
            .chain(own.iter().flat_map(|some| some.split_whitespace()))
            .map(String::from);
        let name = format!("{}.{}", options.output(), if spirv { "spirv" } else { extension });
        Ok(Some(Job {
            line: self.line,
            compiler: common.compiler.clone(),
            source,
            output: out_dir.join(name),
            entry: (options.profile != "lib").then_some(options.entry),
            stage,
            defines: [common.defines.clone(), options.defines].concat(),
            include: common.include.clone(),
            args: merge_args(args.collect(), &common.args),
            target,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::plan::tests::expand;
    use super::*;

    fn for_dxil(text: &str) -> Result<Vec<String>, String> {
        let (compiler, target) = (Some("dxc".into()), Some("dxil".into()));
        expand(
            "s.cfg",
            text,
            &Common { compiler, target, defines: vec!["RT".into()], ..Common::default() },
        )
    }

    #[test]
    fn braces_expand_and_outputs_have_shadermakes_names() {
        let text = "\u{feff}// passes\r\n\r\n..\\post\\blur.hlsl\t-T cs -E run -D B={0,1} -DA // {x,y}\r\n\
                    \"my lib.hlsl\" --profile=lib -o rt -s _x -m 6_1 -O0 --compilerOptionsDXIL \"-Zi -WX\" --compilerOptionsDXIL -Vd";
        let expected = [
            "-T cs_6_5 -O3 -enable-16bit-types -E run -DRT -DB=0 -DA ../post/blur.hlsl -Fo out/post/blur_run_F691F71C.dxil",
            "-T cs_6_5 -O3 -enable-16bit-types -E run -DRT -DB=1 -DA ../post/blur.hlsl -Fo out/post/blur_run_02974CD9.dxil",
            "-T lib_6_1 -O0 -Zi -WX -Vd -DRT my lib.hlsl -Fo out/rt/my lib_x.dxil",
        ];
        assert_eq!(for_dxil(text).unwrap(), expected);
    }

    #[test]
    fn only_what_is_no_comment_has_to_be_utf8() {
        let parsed =
            |file: &[u8]| parse(file, Path::new(""), &Common::default()).map(|p| p.groups.len());
        assert_eq!(parsed(b"// \xa9 2027\na -T vs // \xe9"), Ok(1));
        assert_eq!(parsed(b"\n\xe9 -T vs").unwrap_err().line, 2);
    }

    #[test]
    fn a_carriage_return_ends_a_line() {
        assert_eq!(for_dxil("// effects\ra -T vs\r\nb -T vs\r").unwrap().len(), 2);
        assert_eq!(for_dxil("\r\n\ra").unwrap_err()[..2], *"3:");
    }

    #[test]
    fn a_config_without_a_shader_is_a_mistake() {
        for text in ["", "// a -T vs\n", "#if 1\n#endif"] {
            assert_eq!(for_dxil(text), Err("1: the config names no shader".into()));
        }
    }

    #[test]
    fn conditions_nest() {
        let text = "#ifdef RT\na -T vs\n#if 0\nb -T vs\n#if 0\n#else\nc -T vs\n#endif\n#else\nd -T vs\n\
                    #endif\n#endif // RT\n#ifdef OTHER\ne -T vs\n#endif";
        let jobs = for_dxil(text).unwrap();
        let outputs = Vec::from_iter(jobs.iter().flat_map(|job| job.rsplit(' ').next()));
        assert_eq!(outputs, ["out/a.dxil", "out/d.dxil"]);
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        let mistakes = [
            ("a -T vs -D A={0,1", "a { has no }"),
            ("a -E main", "the line has no profile, such as `-T cs`"),
            ("a -T xs", "`xs` is not a profile"),
            ("a -T vs -Q", "`-Q` is not an option of a config line"),
            ("a -T vs -E", "-E lacks its value"),
            ("#if 1", "this condition has no #endif"),
            ("#else", "#else has no #if"),
            ("a -T {vs,ps}", "out/a.dxil is the output of two of these jobs"),
        ];
        for (line, problem) in mistakes {
            assert_eq!(for_dxil(&format!("b -T vs\n{line}")), Err(format!("2: {problem}")));
        }
    }
}
