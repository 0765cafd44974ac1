//! What enters a manifest key, and what does not.

use crate::{Digest, Job, Manifest};
use bstr::BString;
use proptest::prelude::*;
use shadercache_model::{AccessKind, FileKind, FileQuery, FileState, Observation, OutputFile};
use shadercache_model::{Report, Run, Toolchain, Variable};

/// All that a key could be made of.
#[derive(Clone)]
struct Compile {
    line: String,
    working_folder: &'static str,
    source: &'static str,
    toolchain: Toolchain,
}

fn variable(name: &'static str, value: &'static str) -> Vec<Variable> {
    vec![Variable { name: name.into(), value: value.into() }]
}

fn compile(line: &str) -> Compile {
    let toolchain = Toolchain {
        digest: Digest::of(b"toolchain"),
        variables: variable("LANG", "C"),
        ..Toolchain::default()
    };
    Compile { line: line.into(), working_folder: "/build", source: "void main() {}", toolchain }
}

fn file(content: &str) -> FileState {
    FileState::with_digest(FileKind::File, Digest::of(content.as_bytes()))
}

impl Compile {
    fn job(&self) -> Job {
        let mut words = self.line.split(' ');
        let compiler = shadercache_compilers::named(words.next().unwrap()).unwrap();
        let args: Vec<BString> = words.map(BString::from).collect();
        let invocation = (compiler.parse)(&args).unwrap();
        Job::new(compiler, args, invocation, self.working_folder.into(), self.toolchain.clone())
            .unwrap()
    }

    fn key(&self) -> Digest {
        self.job().manifest_key(&[file(self.source)])
    }
}

pub(crate) fn glslc_job(line: &str) -> Job {
    compile(&format!("glslc {line}")).job()
}

const LINE: &str = "glslc -O -DN=1 -I/src/inc -flimit-file /src/limits /src/a.frag -o /out/a.spv";

fn changes_key(line: &str, change: impl FnOnce(&mut Compile)) -> bool {
    let mut changed = compile(line);
    change(&mut changed);
    changed.key() != compile(line).key()
}

fn differ(line: &str, from: &str, to: &str) -> bool {
    assert!(line.contains(from));
    changes_key(line, |compile| compile.line = line.replace(from, to))
}

/// If this fails, every user's cache is emptied.
#[test]
fn a_whole_key_keeps_its_value() {
    assert_eq!(
        compile(LINE).key().to_string(),
        "c02ff4cbed749d14785662228945b1b888f0274b49075a4b719bc539a9297c12"
    );
}

#[test]
fn the_kind_of_compiler_is_keyed() {
    assert!(differ("spirv-as a -o b", "spirv-as", "spirv-opt"));
}

#[test]
fn the_content_of_the_toolchain_is_keyed_and_its_place_is_not() {
    assert!(changes_key(LINE, |compile| compile.toolchain.digest = Digest::of(b"other")));
    assert!(!changes_key(LINE, |compile| compile.toolchain.program = "/sdk/glslc".into()));
}

#[test]
fn the_variables_that_the_compiler_reads_are_keyed_and_path_is_not() {
    for variables in [variable("LANG", ""), variable("LC_ALL", "C"), Vec::new()] {
        assert!(changes_key(LINE, |compile| compile.toolchain.variables = variables));
    }
    let path = variable("PATH", "/bin");
    assert!(!changes_key(LINE, |compile| compile.toolchain.ambient_variables = path));
}

#[test]
fn the_content_and_the_name_of_the_source_are_keyed() {
    assert!(changes_key(LINE, |compile| compile.source = "void main() { }"));
    assert!(differ(LINE, "a.frag", "a.vert"));
}

#[test]
fn options_are_keyed_in_their_order() {
    assert!(differ(LINE, "-DN=1", "-DN=2"));
    assert!(differ(LINE, "-O -DN=1", "-DN=1 -O"));
}

#[test]
fn the_layout_of_folders_and_files_is_keyed() {
    assert!(differ(LINE, "/src/inc", "/src/other"));
    assert!(differ(LINE, "/src/inc", "/sdk/inc"));
    assert!(differ(LINE, "/src/limits", "/src/other"));
}

#[test]
fn of_an_output_only_the_extension_is_keyed() {
    assert!(!differ("dxc a.hlsl -Fo a.dxil", "a.dxil", "out/b.dxil"));
    assert!(differ("dxc a.hlsl -Fo a.dxil", "a.dxil", "a.bin"));
    assert!(!differ(LINE, "/out/a.spv", "b.bin"));
    assert!(differ(LINE, "/out/a.spv", "-"));
}

#[test]
fn debug_information_keys_as_much_of_the_place_as_it_holds() {
    let elsewhere = |compile: &mut Compile| compile.working_folder = "/elsewhere";
    for (line, expected) in [
        ("glslang -V /src/a.frag -o /out/a", [false, false, false]),
        ("glslang -g /src/a.frag -o /out/a", [true, false, false]),
        ("dxc -Zi /src/a.hlsl -Fo /out/a", [true, true, false]),
        ("glslang -gV /src/a.frag -o /out/a", [true, true, false]),
        ("glslang -gV -x /src/a.frag -o /out/a", [true, true, true]),
    ] {
        let keyed =
            [differ(line, "/src", "/b"), differ(line, "/out", "/b"), changes_key(line, elsewhere)];
        assert_eq!(keyed, expected, "{line}");
    }
}

#[test]
fn a_script_keys_the_working_folder_under_the_name_in_pwd() {
    let mut scripted = compile(LINE);
    scripted.toolchain.scripted = true;
    let key = scripted.key();
    assert_ne!(Compile { working_folder: "/elsewhere", ..scripted.clone() }.key(), key);
    scripted.toolchain.ambient_variables = variable("PWD", "/link");
    assert_ne!(scripted.key(), key);
}

/// No name starts like `/build` or `/out`, where the other paths of these tests lie.
const CHECKOUT: &str = "(/|\\.\\./)?[c-n#$]{2,6}(/[a-z_.+-]{0,3}[a-z]){0,3}";

proptest! {
    #[test]
    fn any_two_checkouts_share_a_key(first in CHECKOUT, second in CHECKOUT) {
        let key = |checkout| compile(&LINE.replace("/src", checkout)).key();
        prop_assert_eq!(key(&first), key(&second));
    }

    #[test]
    fn different_options_never_share_a_key(
        first in "(-D[AB]?=? |-O |-w ){0,3}",
        second in "(-D[AB]?=? |-O |-w ){0,3}",
    ) {
        let key = |options| glslc_job(&format!("{options}a.frag")).manifest_key(&[]);
        prop_assert_eq!(key(&first) == key(&second), first == second);
    }

    #[test]
    fn a_hit_names_the_callers_own_checkout(first in CHECKOUT, second in CHECKOUT) {
        let job = |top: &str| glslc_job(&format!("{top}/a.frag -MD -o /out/a"));
        let run = |top: &str| Run {
            stderr: format!("{top}/a.h:1: warning").into(),
            files: vec![OutputFile {
                output: 1,
                content: format!("/out/a: {top}/a.frag {top}/a.h\n").into(),
                ..OutputFile::default()
            }],
            ..Run::default()
        };
        let observations = ["a.frag", "a.h"].map(|name| Observation {
            query: FileQuery::new(AccessKind::Content, format!("{first}/{name}")),
            state: file(name),
        });
        let report = Report { observations: observations.into(), ..Report::default() };
        let sources = [file("a.frag")];
        let manifest = Manifest::from_iter(job(&first).record(&sources, &run(&first), &report));

        let caller = job(&second);
        let mut replay = manifest.replay(&caller, &sources);
        let header = FileQuery::new(AccessKind::Content, format!("{second}/a.h"));
        prop_assert_eq!(&replay.queries, &[header]);
        replay.answer(&[file("a.h")]);
        let (entry, result) = replay.matches().next().unwrap();
        prop_assert_eq!(caller.render(entry, result), Some(run(&second)));
    }
}
