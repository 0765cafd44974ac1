//! The jobs of a TOML manifest.

use super::group::{Common, Group, Mistake, Parsed, Problem, Setting, line_at};
use super::job::{INTERMEDIATE_FOLDER, Job, contained, merge_args};
use super::manifest_file::{Manifest, Step, Table, Text, Values};
use super::patterns::Search;
use super::shadermake_options::ShaderMakeOptions;
use shadercache_model::Digest;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEFAULT_OUTPUT: &str = "{source}{variant}.{ext}";

struct Shader {
    line: usize,
    setting: Arc<Setting>,
    /// With the defaults filled in, and the axes taken out.
    table: Table,
    /// Source, entry and target where they are given, then the matrix.
    axes: Vec<(String, Vec<String>)>,
    first_macro: usize,
}

pub fn parse(text: &str, folder: &Path, common: &Common) -> Result<Parsed, Mistake> {
    let manifest: Manifest = toml::from_str(text).map_err(|error| Mistake {
        line: line_at(text.as_bytes(), error.span().map_or(0, |span| span.start)),
        problem: Problem::Toml(error.message().into()),
    })?;
    if manifest.shader.is_empty() {
        return Err(Problem::Syntax("the manifest has no [[shader]] table").at(1));
    }
    if common.shadermake != ShaderMakeOptions::default() {
        return Err(Problem::Syntax("ShaderMake's options need a config that ends in .cfg").at(1));
    }
    let own_out_dir = || folder.join(manifest.out_dir.unwrap_or("out".into()));
    let out_dir = common.out_dir.clone().unwrap_or_else(own_out_dir);
    let setting = Arc::new(Setting {
        folder: folder.into(),
        out_dir: out_dir.clone(),
        common: common.clone(),
    });
    let mut search = Search::new(&setting);
    let (mut line, mut counted) = (1, 0);
    let groups = manifest.shader.into_iter().map(|table| {
        let start = table.span().start;
        line += line_at(&text.as_bytes()[counted..], start - counted) - 1;
        counted = start;
        let own_rules = table.get_ref().exclude.clone();
        let table = table.into_inner().over(&manifest.defaults);
        let shader =
            Shader::new(line, table, &setting, &mut search).map_err(|problem| problem.at(line))?;
        check_rules(&own_rules, std::slice::from_ref(&shader)).map(|()| shader)
    });
    let shaders: Vec<Shader> = groups.collect::<Result<_, _>>()?;
    check_rules(&manifest.defaults.exclude, &shaders)?;
    Ok(Parsed {
        groups: shaders.into_iter().map(|shader| Box::new(shader) as _).collect(),
        out_dir,
        searched_folders: search.into_folders(),
    })
}

/// A value that none of the shaders has is a slip, which would exclude nothing.
fn check_rules(rules: &[BTreeMap<String, Text>], shaders: &[Shader]) -> Result<(), Mistake> {
    for (name, Text(value)) in rules.iter().flatten() {
        let has_it = |shader: &Shader| {
            shader.fixes(name, value)
                || shader.axes.iter().any(|(axis, values)| axis == name && values.contains(value))
        };
        if !shaders.iter().any(has_it) {
            let problem = Problem::IdleExclusion { name: name.clone(), value: value.clone() };
            return Err(problem.at(shaders[0].line));
        }
    }
    Ok(())
}

impl Shader {
    fn new(
        line: usize,
        mut table: Table,
        setting: &Arc<Setting>,
        search: &mut Search,
    ) -> Result<Self, Problem> {
        let Setting { folder, common, .. } = &**setting;
        let source = table.source.take().ok_or(Problem::Syntax("this shader has no `source`"))?;
        let source = Values(search.expand(source.0)?);
        let target = table.target.take().or_else(|| Some(Values(vec![common.target.clone()?])));
        let named = [("source", Some(source)), ("entry", table.entry.take()), ("target", target)];
        let mut axes = Vec::from_iter(
            named.into_iter().filter_map(|(name, values)| Some((name.into(), values?.0))),
        );
        let first_macro = axes.len();
        for (name, values) in std::mem::take(&mut table.matrix) {
            table.defines.remove(&name);
            axes.push((name.0, values.0));
        }
        let beside = |path: String| {
            if path.contains('/') { folder.join(path).display().to_string() } else { path }
        };
        table.compiler = table.compiler.map(beside).or_else(|| common.compiler.clone());
        for step in table.then.iter_mut().flatten() {
            step.compiler = beside(std::mem::take(&mut step.compiler));
        }
        table.include = table
            .include
            .iter()
            .map(|path| folder.join(path))
            .chain(common.include.clone())
            .collect();
        table.args = merge_args(table.args, &common.args);
        Ok(Self { line, setting: setting.clone(), table, axes, first_macro })
    }

    fn fixes(&self, name: &str, value: &str) -> bool {
        self.table.defines.iter().any(|(defined, text)| defined.0 == name && text.0 == value)
    }

    fn output(&self, job: &Job, picked: &[(&str, &str)]) -> Result<String, Problem> {
        let source = Path::new(picked[0].1);
        let mut rest = self.table.output.as_deref().unwrap_or(DEFAULT_OUTPUT);
        let mut output = String::new();
        while let Some((text, placeholder)) = rest.split_once('{') {
            let name;
            (name, rest) = placeholder
                .split_once('}')
                .ok_or(Problem::Syntax("`output` has a { without a }"))?;
            output += text;
            output += &match name {
                "source" => contained(source).display().to_string(),
                "stem" => source.file_stem().unwrap_or_default().display().to_string(),
                "ext" => job.target_syntax()?.extension,
                "variant" => self.variant(picked),
                _ => file_safe(
                    lookup(picked, name).ok_or_else(|| Problem::UnknownPlaceholder(name.into()))?,
                ),
            };
        }
        Ok(output + rest)
    }

    /// It has no files yet.
    fn step(&self, step: &Step) -> Job {
        let Step { compiler, entry, target, stage, args } = step.clone();
        let like = self.setting.common.like(Some(&compiler));
        let compiler = Some(compiler);
        Job { line: self.line, compiler, like, entry, target, stage, args, ..Job::default() }
    }

    /// What tells apart the jobs of one source.
    fn variant(&self, picked: &[(&str, &str)]) -> String {
        let part = |(at, &(name, value)): (usize, &(&str, &str))| match at {
            _ if at >= self.first_macro => format!(".{name}_{}", file_safe(value)),
            _ if name == "entry" || self.axes[at].1.len() > 1 => format!(".{}", file_safe(value)),
            _ => String::new(),
        };
        picked.iter().enumerate().skip(1).map(part).collect()
    }
}

impl Group for Shader {
    fn line(&self) -> usize {
        self.line
    }

    fn axes(&self) -> Vec<usize> {
        self.axes.iter().map(|(_, values)| values.len()).collect()
    }

    fn job(&self, picks: &[usize]) -> Result<Option<Job>, Problem> {
        let Self { table, setting, .. } = self;
        let picked: Vec<(&str, &str)> = self
            .axes
            .iter()
            .zip(picks)
            .map(|((name, values), &at)| (&**name, &*values[at]))
            .collect();
        let holds = |(name, Text(value)): (&String, &Text)| {
            lookup(&picked, name) == Some(value) || self.fixes(name, value)
        };
        if table.exclude.iter().any(|rule| rule.iter().all(holds)) {
            return Ok(None);
        }
        let (keys, macros) = picked.split_at(self.first_macro);
        let fixed = table.defines.iter().map(|(name, value)| (&*name.0, &*value.0));
        let defines =
            fixed.chain(macros.iter().copied()).map(|(name, value)| format!("{name}={value}"));
        let mut job = Job {
            line: self.line,
            compiler: table.compiler.clone(),
            like: setting.common.like(table.compiler.as_deref()),
            source: setting.folder.join(picked[0].1),
            output: PathBuf::new(),
            entry: lookup(keys, "entry").map(String::from),
            stage: table.stage.clone(),
            target: lookup(keys, "target").map(String::from),
            defines: setting.common.defines.iter().cloned().chain(defines).collect(),
            include: table.include.clone(),
            args: table.args.clone(),
            side_folder: None,
            permutation: None,
            chain: Vec::new(),
        };
        let later = Vec::from_iter(table.then.iter().flatten().map(|step| self.step(step)));
        let output = self.output(later.last().unwrap_or(&job), &picked)?;
        job.output = setting.out_dir.join(&output);
        if !later.is_empty() {
            job.chain = [vec![job.clone()], later].concat();
            connect(&mut job, &setting.out_dir, &output)?;
        }
        Ok(Some(job))
    }
}

/// Gives the steps their files. `output` is the job's, within `out_dir`.
fn connect(job: &mut Job, out_dir: &Path, output: &str) -> Result<(), Problem> {
    // Outputs in two folders may have one name, and a name may be near the longest allowed.
    let name = output.rsplit('/').next().unwrap_or(output);
    let stem = format!("{:.40}.{:.16}", file_safe(name), Digest::of(output.as_bytes()));
    let mut source = job.source.clone();
    let count = job.chain.len();
    for (number, step) in (1..).zip(&mut job.chain) {
        step.source = source;
        step.output = job.output.clone();
        if number < count {
            let file = format!("{stem}.{number}.{}", step.target_syntax()?.extension);
            step.output = out_dir.join(INTERMEDIATE_FOLDER).join(file);
        }
        source = step.output.clone();
    }
    Ok(())
}

fn lookup<'a>(picked: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    picked.iter().find(|(axis, _)| *axis == name).map(|&(_, value)| value)
}

/// A value as part of one file name.
fn file_safe(value: &str) -> String {
    let inner_dots = !value.starts_with('.');
    value.replace(
        |c: char| !(c.is_alphanumeric() || "_-+".contains(c) || c == '.' && inner_dots),
        "_",
    )
}

#[cfg(test)]
mod tests {
    use super::super::plan::tests::expand;
    use super::*;

    #[test]
    fn a_matrix_gives_every_combination_that_is_not_excluded() {
        let text = "\u{feff}out_dir = 'spv'\r\n[defaults]\r\ncompiler = 'glslc'\r\ninclude = ['inc']\r\n\
                    defines = { PI = 3.0, FAST = true }\r\n\r\n[[shader]]\r\nsource = '../a.frag'\r\n\
                    matrix = { FAST = [false, true], T = ['x/y', 2] }\r\nexclude = [{ FAST = 1, T = 2 }]";
        let expected = [
            "-DPI=3.0 -DFAST=0 -DT=x/y -Id/inc d/../a.frag -o d/spv/a.frag.FAST_0.T_x_y.spv",
            "-DPI=3.0 -DFAST=0 -DT=2 -Id/inc d/../a.frag -o d/spv/a.frag.FAST_0.T_2.spv",
            "-DPI=3.0 -DFAST=1 -DT=x/y -Id/inc d/../a.frag -o d/spv/a.frag.FAST_1.T_x_y.spv",
        ];
        assert_eq!(expand("d/m.toml", text, &Common::default()).unwrap(), expected);
    }

    #[test]
    fn a_default_exclusion_may_concern_only_some_shaders() {
        let text = "[defaults]\ncompiler = 'glslc'\nmatrix = { A = [0, 1], B = [0, 1] }\n\
                    exclude = [{ A = 1, B = 1 }]\n[[shader]]\nsource = 'a'\ndefines.A = 0\n\
                    [[shader]]\nsource = 'b'\ndefines.A = 1";
        let expected = [
            "-DA=0 -DB=0 a -o out/a.B_0.spv",
            "-DA=0 -DB=1 a -o out/a.B_1.spv",
            "-DA=1 -DB=0 b -o out/b.B_0.spv",
        ];
        assert_eq!(expand("m.toml", text, &Common::default()).unwrap(), expected);
    }

    #[test]
    fn targets_name_their_outputs_and_arguments_keep_their_side() {
        let text = "defaults.args = ['--', '-w']\n[[shader]]\nsource = 'k.cl'\n\
                    target = ['ptx:sm_86', 'spir']\nargs = ['--assert', '--', '-g']";
        let expected = [
            "--target ptx --sub-target sm_86 --src k.cl --out out/k.cl.ptx_sm_86.ptx --assert -- -w -g",
            "--target spir --src k.cl --out out/k.cl.spir.bc --assert -- -w -g",
        ];
        assert_eq!(expand("m.toml", text, &Common::default()).unwrap(), expected);
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        let mistakes = [
            ("sauce = 'b'", "5: unknown field `sauce`, expected one of `source`"),
            ("source = 'b", "5: invalid literal string"),
            ("source = 'b'\nmatrix.A = []", "6: the list is empty"),
            ("source = 'b'\ndefines = { 'A B' = 1 }", "6: `A B` is not a macro's name"),
            (
                "source = 'b'\ndefines.A = [1]",
                "6: expected text, a number or a boolean, not this array",
            ),
            ("source = 'b'\nthen = [{ args = [] }]", "6: missing field `compiler`"),
            (
                "source = 'b'\nthen = [{ compiler = 'spirv-opt', entry = 'f' }]",
                "4: this compiler has no flag for `entry`",
            ),
            ("entry = 'f'", "4: this shader has no `source`"),
            ("source = 'b'\noutput = '{B}'", "4: `output` has {B}, but this shader has no such"),
            ("source = 'b'\nexclude = [{ A = 1 }]", "4: `exclude` names A = 1, which no job has"),
            (
                "source = 'b'\ncompiler = 'dxc'\ntarget = 'ptx'",
                "4: dxc's targets are spirv and dxil",
            ),
        ];
        for (keys, start) in mistakes {
            let text = format!("[[shader]]\nsource = 'a'\n\n[[shader]]\n{keys}\n");
            let mistake = expand("m.toml", &text, &Common::default()).unwrap_err();
            assert!(mistake.starts_with(start), "{mistake}");
        }
    }
}
