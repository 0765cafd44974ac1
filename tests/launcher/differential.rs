//! Random edits to a random include tree, compared with the bare compiler after each.
//!
//! `DIFFERENTIAL_STEPS` and `DIFFERENTIAL_SEED` choose a longer or another run, and
//! `DIFFERENTIAL_SUBJECT` one compiler, such as `NewGlslc`, which then always optimises.

use super::subjects::{Subject, Subject::*};
use crate::support::Project;
use fastrand::Rng;
use std::collections::BTreeMap;

const HEADERS: usize = 4;
const FOLDERS: [&str; 4] = ["src", "src/sub", "one", "two"];
const QUICK_STARTERS: [Subject; 7] =
    [Glslc, NewGlslc, Glslang, NewGlslang, DxcSpirv, Dxil, DxcDepfile];
const CHECKOUTS: [&str; 3] = ["a", "deep/b", "c #é"];

#[derive(Clone, Debug, PartialEq)]
enum Node {
    /// Its value, whether it warns, and what it includes.
    Header(usize, usize, bool, Vec<String>),
    Link(String),
    Folder,
}

/// Lines for a header that change nothing, or nearly nothing. Each compiler reads them alike.
const SMALL_CHANGES: [&str; 10] = [
    "",
    "// A comment.\n\n",
    "#define UNUSED 1\n",
    "struct Unused { int a; };\n",
    "int unused(int x) { return x + 1; }\n",
    "int unused(int x) { return x + __LINE__; }\n",
    "int unused(int x) { return undeclared; }\n",
    "#define NEARLY 0\n",
    "#define NEARLY (1 - 1)\n",
    "#define NEARLY __LINE__\n",
];

/// A tree and a way to compile it.
#[derive(Clone, Debug)]
struct World {
    subject: Subject,
    nodes: BTreeMap<String, Node>,
    includes: Vec<String>,
    search: Vec<&'static str>,
    is_absolute: bool,
    has_debug: bool,
    is_optimised: bool,
    /// What `base/common.h` holds, which every shader includes.
    common: String,
    /// The value of a macro that nothing uses.
    permutation: usize,
}

/// The slow starters come rarely.
fn pick_subject(random: &mut Rng) -> Subject {
    match random.usize(..100) {
        0 => Slangc,
        1..8 => Clang,
        _ => random.choice(QUICK_STARTERS).unwrap(),
    }
}

fn chosen_subject() -> Option<Subject> {
    let name = std::env::var("DIFFERENTIAL_SUBJECT").ok()?;
    let mut all = QUICK_STARTERS.into_iter().chain([Slangc, Clang]);
    Some(all.find(|subject| format!("{subject:?}") == name).expect("no such subject"))
}

/// Only of later headers, so that there are no cycles.
fn pick_includes(random: &mut Rng, first: usize) -> Vec<String> {
    let starts = ["", "", "", "", "./", "../base/", "sub/../"];
    let chosen: Vec<_> = (first..HEADERS).filter(|_| random.bool()).collect();
    chosen.iter().map(|number| format!("{}h{number}.h", random.choice(starts).unwrap())).collect()
}

impl World {
    fn new(random: &mut Rng) -> Self {
        let base =
            (0..HEADERS).map(|n| (format!("base/h{n}.h"), Node::Header(n, 1, false, Vec::new())));
        Self {
            subject: chosen_subject().unwrap_or_else(|| pick_subject(random)),
            nodes: base.collect(),
            includes: (0..HEADERS).filter(|_| random.bool()).map(|n| format!("h{n}.h")).collect(),
            search: vec!["one", "two"],
            is_absolute: random.bool(),
            has_debug: false,
            is_optimised: chosen_subject().is_some() || random.usize(..4) != 0,
            common: String::new(),
            permutation: 0,
        }
    }

    fn edit(&mut self, random: &mut Rng) {
        let (folder, number) = (random.choice(FOLDERS).unwrap(), random.usize(..HEADERS));
        let path = format!("{folder}/h{number}.h");
        match random.usize(..30) {
            0..8 => {
                let (value, warns) = (random.usize(2..9), random.usize(..4) == 0);
                let header = Node::Header(number, value, warns, pick_includes(random, number + 1));
                self.nodes.insert(path, header);
            }
            8..12 => {
                let own = self.nodes.keys().filter(|path| !path.starts_with("base"));
                let own: Vec<_> = own.cloned().collect();
                random.choice(own).map(|path| self.nodes.remove(&path));
            }
            12..15 => {
                let up = "../".repeat(folder.split('/').count());
                let other = random.choice(["base", "base", "one", "two"]).unwrap();
                self.nodes.insert(path, Node::Link(format!("{up}{other}/h{number}.h")));
            }
            15 if random.usize(..3) == 0 => drop(self.nodes.insert(path, Node::Folder)),
            15 | 16 => self.includes = pick_includes(random, 0),
            17 => {
                let folders = ["one", "two", "one/", "src/sub", "src/../two", "absent"];
                self.search =
                    (0..random.usize(..4)).map(|_| random.choice(folders).unwrap()).collect();
            }
            18 => self.is_absolute ^= true,
            19 => self.has_debug = random.usize(..3) == 0,
            20..22 => self.permutation = random.usize(..1000),
            _ => {
                self.common = "\n".repeat(random.usize(..3)) + random.choice(SMALL_CHANGES).unwrap()
            }
        }
    }

    fn directives(includes: &[String]) -> String {
        includes.iter().map(|name| format!("#include \"{name}\"\n")).collect()
    }

    /// Every file's content; a header that is read twice gives another value.
    fn files(&self) -> BTreeMap<String, Result<String, Node>> {
        let text = |node: &Node| match node {
            Node::Header(n, value, warns, includes) => Ok(format!(
                "#pragma once\n{}{}#ifdef H{n}\n#undef H{n}\n#define H{n} 0\n#else\n#define H{n} {value}\n#endif\n",
                if *warns { self.subject.warning() } else { "" },
                Self::directives(includes),
            )),
            other => Err(other.clone()),
        };
        let mut files: BTreeMap<_, _> =
            self.nodes.iter().map(|(path, node)| (path.clone(), text(node))).collect();
        let defaults = (0..HEADERS).map(|n| format!("#ifndef H{n}\n#define H{n} 9\n#endif\n"));
        files.insert("base/common.h".into(), Ok(self.common.clone()));
        let main = Self::directives(&self.includes)
            + "#include \"common.h\"\n#ifndef NEARLY\n#define NEARLY 0\n#endif\n"
            + &defaults.collect::<String>()
            + "#define VALUE (H0 + 10 * H1 + 100 * H2 + 1000 * H3 + NEARLY)";
        files.insert(self.subject.file("src/main"), Ok(self.subject.source(&main)));
        files
    }

    fn line(&self, top: &str) -> Vec<String> {
        let top = if self.is_absolute { format!("{top}/") } else { String::new() };
        let search = self.search.iter().chain(&["base"]).map(|folder| format!("-I{top}{folder}"));
        let debug = self.has_debug.then(|| self.subject.debug_flag().into());
        let level = self.is_optimised.then(|| self.subject.optimising_flag().into());
        let permutation = format!("-DPERMUTATION={}", self.permutation);
        let flags: Vec<String> = search.chain(debug).chain(level).chain([permutation]).collect();
        let source = self.subject.file(&format!("{top}src/main"));
        self.subject.line(&source, &format!("{top}out"), &super::subjects::words(&flags))
    }
}

type Files = BTreeMap<String, Result<String, Node>>;

/// Touches only what differs, and writes files in place, as an editor would.
fn update(project: &Project, old: &mut Files, new: Files) {
    for (path, content) in old.iter() {
        if new.get(path).is_none_or(|new| new != content && (new.is_err() || content.is_err())) {
            project.delete(path);
        }
    }
    for (path, content) in new.iter().filter(|&(path, content)| old.get(path) != Some(content)) {
        match content {
            Ok(text) => drop(project.write(path, text)),
            Err(Node::Link(target)) => project.link(path, target),
            Err(_) => std::fs::create_dir_all(project.path(path)).unwrap(),
        }
    }
    *old = new;
}

#[test]
fn after_any_edit_the_result_is_that_of_the_bare_compiler() {
    compare_after_random_edits(None, false);
}

/// A quarter of the steps are traced, so each recorder also meets the other's entries.
#[test]
fn after_any_edit_the_portable_recorder_gives_the_result_of_the_bare_compiler() {
    compare_after_random_edits(None, true);
    compare_after_random_edits(Some(Nvcc), true);
}

/// These are slow, so each gets a twentieth of the steps. They share less between checkouts, so
/// each result is also asked for again.
#[test]
fn after_any_edit_the_result_is_that_of_the_bare_gpu_compiler() {
    for subject in [Nvcc, ClangCuda, ClangHip, Hipcc] {
        compare_after_random_edits(Some(subject), false);
    }
}

fn compare_after_random_edits(only: Option<Subject>, is_portable: bool) {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (steps, seed): (u64, u64) =
        (number("DIFFERENTIAL_STEPS", 100), number("DIFFERENTIAL_SEED", 1));
    let steps = if only.is_some() { steps.div_ceil(20) } else { steps };
    let mut random = Rng::with_seed(seed);
    let mut project = if is_portable { super::portable::project() } else { Project::new() };
    let tops = CHECKOUTS.map(|name| project.path(name));
    let mut on_disk: [Files; 3] = Default::default();
    let mut history = Vec::new();
    let mut succeeded = 0;
    let mut optimised = 0;
    for step in 0..steps {
        if step % 25 == 0 {
            history = vec![World::new(&mut random)];
            history[0].subject = only.unwrap_or(history[0].subject);
        }
        let mut world = history[history.len() - 1 - random.usize(..history.len().min(3))].clone();
        if random.usize(..4) != 0 {
            world.edit(&mut random);
        }
        let checkout = random.usize(..CHECKOUTS.len());
        project.root.clone_from(&tops[checkout]);
        std::fs::create_dir_all(project.path("src/sub")).unwrap();
        update(&project, &mut on_disk[checkout], world.files());

        if is_portable {
            let recorder = if random.usize(..4) == 0 { "auto" } else { "portable" };
            project.env.insert("SHADERCACHE_RECORDER".into(), recorder.into());
        }
        let line = world.line(project.root.to_str().unwrap());
        let bare = project.effect_of(project.command(&line[0]).args(&line[1..]));
        let cached = project.effect_of(&mut project.client(&super::subjects::words(&line)));
        let both_crashed = bare.status.is_none() && cached.status.is_none_or(|code| code > 128);
        if !both_crashed {
            assert_eq!(cached, bare, "seed {seed}, step {step}: {line:?} {world:#?}");
        }
        let has_compiled = bare.status == Some(0);
        if only.is_some() && has_compiled {
            project.assert_hit(&line, &bare);
        }
        succeeded += u64::from(has_compiled);
        let has_cutoff = world.subject.is_glsl() || (only.is_none() && chosen_subject().is_some());
        optimised +=
            u64::from(has_compiled && has_cutoff && world.is_optimised && !world.has_debug);
        // Most further edits would leave a broken tree broken.
        if has_compiled || random.usize(..4) == 0 {
            history.push(world);
        }
    }
    let stats = project.stats();
    eprintln!("{steps} steps, {succeeded} compiled: {stats:#}");
    assert!(succeeded > steps / 2 && stats["hits"].as_u64().unwrap() > steps / 8, "{stats:#}");
    assert!(is_portable || stats["cutoffs"].as_u64().unwrap() >= optimised / 10, "{stats:#}");
}
