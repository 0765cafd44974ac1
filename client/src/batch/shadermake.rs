//! The config files of NVIDIA's ShaderMake: one shader a line, with `{a,b}` for permutations.

use super::group::{Common, Group, Mistake, Parsed, Problem, Setting, as_text};
use super::job::{Job, Permutation, merge_args};
use super::shadermake_line::LineOptions;
use bstr::ByteSlice;
use shadercache_compilers::libstdcxx_hash;
use shadercache_model::{BatchError, ShaderMakeJob};
use std::path::Path;
use std::sync::Arc;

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
        let mistake = |text| Problem::Syntax(text).at(line);
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["#if", value @ ("0" | "1")] => open.push((line, value == "1")),
            ["#ifdef", name] => {
                // ShaderMake compares whole words, so `-D NAME=1` does not define NAME.
                open.push((line, common.defines.iter().any(|define| define == name)));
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
        Some((line, _)) => Err(Problem::Syntax("this condition has no #endif").at(line)),
        None if groups.is_empty() && !has_shaders => {
            Err(Problem::Syntax("the config names no shader").at(1))
        }
        None => Ok(Parsed { groups, out_dir, searched_folders: Vec::new() }),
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

impl Group for ConfigLine {
    fn line(&self) -> usize {
        self.line
    }

    fn axes(&self) -> Vec<usize> {
        self.pieces.iter().map(Vec::len).collect()
    }

    fn job(&self, picks: &[usize]) -> Result<Option<Job>, Problem> {
        let Setting { folder, common, .. } = &*self.setting;
        let text: String =
            self.pieces.iter().zip(picks).map(|(choices, &at)| &*choices[at]).collect();
        let line = LineOptions::read(&text)?;
        let options = &common.shadermake;
        let source_folder =
            options.source_dir.as_ref().map_or(folder.clone(), |dir| folder.join(dir));
        let mut job = Job {
            line: self.line,
            compiler: common.compiler.clone(),
            like: common.like(common.compiler.as_deref()),
            source: source_folder.join(&line.source),
            defines: [&line.defines[..], &common.defines].concat(),
            include: common.include.clone(),
            ..Job::default()
        };
        let syntax = job.syntax().shadermake.ok_or(BatchError::NotForShaderMake("this line"))?;
        let implied_target = options.target().or(syntax.default_target);
        job.target = common.target.clone().or(implied_target.map(String::from));
        let extension = job.target_syntax()?.extension;
        let is_spirv = extension == "spv";
        self.name_outputs(&mut job, &line, if is_spirv { "spirv" } else { &extension });

        let pdb_folder = job.output.with_file_name("PDB/");
        let translated = (syntax.translate)(&ShaderMakeJob {
            profile: &line.profile,
            model: line.model.or(options.shader_model).unwrap_or((6, 5)),
            level: line.level.or(options.optimization).unwrap_or(3).min(3),
            is_spirv,
            shifts: &options.shifts(),
            vulkan_version: options.vulkan_version.as_deref().unwrap_or("1.3"),
            memory_layout: options.vulkan_memory_layout.as_deref(),
            extensions: options.extensions(),
            switches: options.switches(),
            pdb_folder: pdb_folder.display().to_string(),
        })?;
        let own = if is_spirv { &line.for_spirv } else { &line.for_dxil };
        let custom = options.compiler_options.iter().chain(own);
        let custom = custom.flat_map(|words| words.split_whitespace()).map(String::from);
        job.args = merge_args(translated.flags.into_iter().chain(custom).collect(), &common.args);
        job.side_folder = options.pdb.then_some(pdb_folder);
        job.stage = translated.stage;
        job.entry = translated.names_entry.then_some(line.entry);
        Ok(Some(job))
    }
}

impl ConfigLine {
    /// Gives the outputs the names that ShaderMake gives them on Linux.
    fn name_outputs(&self, job: &mut Job, line: &LineOptions, platform: &str) {
        let Setting { out_dir, common, .. } = &*self.setting;
        let mut defines = line.defines.clone();
        defines.sort();
        let defines = defines.join(" ");
        let shader = line.shader_name(common.shadermake.flatten);
        let mut name = shader.clone();
        if !line.defines.is_empty() {
            let hash = libstdcxx_hash(defines.as_bytes());
            name += &format!("_{:08X}", (hash ^ hash >> 32) as u32);
        }
        let ending = common.shadermake.output_ext.clone().unwrap_or(format!(".{platform}"));
        let path = |name: &str| out_dir.join(format!("{name}{ending}"));
        let array = |name: &str| {
            let file_name = name.rsplit('/').next().unwrap_or(name);
            format!("g_{}_{platform}", file_name.replace('.', "_"))
        };
        job.output = path(&name);
        job.permutation = Some(Permutation {
            defines,
            array: array(&name),
            blob: path(&shader),
            blob_array: array(&shader),
        });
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
            "-T cs_6_5 -O3 -enable-16bit-types -E run -DB=0 -DA -DRT ../post/blur.hlsl -Fo out/post/blur_run_F691F71C.dxil",
            "-T cs_6_5 -O3 -enable-16bit-types -E run -DB=1 -DA -DRT ../post/blur.hlsl -Fo out/post/blur_run_02974CD9.dxil",
            "-T lib_6_1 -Od -Zi -WX -Vd -E main -DRT my lib.hlsl -Fo out/rt/my lib_x.dxil",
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
    fn a_define_with_a_value_does_not_satisfy_ifdef() {
        let common = Common { defines: vec!["RT=0".into()], ..Common::default() };
        let jobs = expand("s.cfg", "#ifdef RT\na.hlsl -T vs\n#else\nb.hlsl -T vs\n#endif", &common);
        assert!(matches!(&jobs.unwrap()[..], [only] if only.contains("b.hlsl")));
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
            ("a -T vs -m 6.5", "`6.5` is not a shader model, such as 6_5"),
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
