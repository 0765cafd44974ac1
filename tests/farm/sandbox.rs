//! A peer's compile reaches nothing on the farm's machine. Every target is the test's own.

use super::rig::peer::{Peer, reveals};
use super::rig::{GLSLC, Replica, Service};
use crate::support::{FRAGMENT, Project, repository, text};
use shadercache_compilers::occ::Request;
use shadercache_model::Word;
use shadercache_proto::{Build, Variable, begin::Job};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use tonic::Code;

const SECRET: &str = "#error sesame\n";

fn path_of(farm: &Replica, name: &str) -> String {
    farm.home.path(name).to_str().unwrap().into()
}

/// A script that leaves the file `ran` if it is ever run.
fn tripwire(home: &Project, name: &str) -> String {
    let script = home.write(name, format!("#!/bin/sh\n: > {}\n", home.path("ran").display()));
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    script.to_str().unwrap().into()
}

#[tokio::test]
async fn no_include_or_incbin_reads_a_file_of_the_farm() {
    let farm = Replica::start(&[GLSLC, ["--toolchain", "/usr/bin/clang-22"]].concat());
    farm.home.write("secret.h", SECRET);
    let (peer, absolute) = (Peer::new(&farm, "compile-secret").await, path_of(&farm, "secret.h"));
    let clang = "a.cl -c -cl-no-stdinc -o a.o";
    for path in [&absolute, "secret.h", "../project/secret.h", &format!("../../../..{absolute}")] {
        for (compiler, line, source) in [
            ("glslc", "a.frag", format!("#version 310 es\n#include \"{path}\"\n")),
            ("clang", clang, format!("#include \"{path}\"\n")),
            ("clang", clang, format!("__asm__(\".incbin \\\"{path}\\\"\");\n")),
        ] {
            let args: Vec<_> = line.split(' ').collect();
            let job = Job::Launch(peer.launch(compiler).await);
            let answer = peer.compile(job, &args, &[(args[0], source.as_bytes())]).await;
            assert!(!reveals(&answer, "sesame"), "{source}");
            assert!(reveals(&answer, "secret.h"), "{source}{answer:?}");
            assert_ne!(answer.unwrap().status, 0);
        }
    }
    // Outside the sandbox, the same source does get at it.
    farm.home.write("a.cl", format!("__asm__(\".incbin \\\"{absolute}\\\"\");\n"));
    assert!(farm.home.command("clang-22").args(clang.split(' ')).status().unwrap().success());
    assert!(text(&farm.home.read("a.o")).contains("sesame"));
}

#[tokio::test]
async fn no_output_path_or_program_name_touches_the_farm() {
    let farm = Replica::start(&[GLSLC, ["--toolchain", "/usr/bin/spirv-val"]].concat());
    let peer = Peer::new(&farm, "write-secret").await;
    let files = [("a.frag", FRAGMENT.as_bytes())];
    let (program, output) = (tripwire(&farm.home, "bin/glslc"), path_of(&farm, "written"));

    let mut launch = peer.launch("glslc").await;
    let toolchain = launch.toolchain.as_mut().unwrap();
    toolchain.program = program.clone().into();
    toolchain.loader_variables = vec![Variable { name: "LD_PRELOAD".into(), value: "x".into() }];
    let args = ["a.frag", "-o", &output, "-MD", "-MF", "tokens"];
    let run = peer.compile(Job::Launch(launch.clone()), &args, &files).await.unwrap();
    assert_eq!((run.status, run.files.len(), run.stderr.len()), (0, 2, 0));

    launch.toolchain.as_mut().unwrap().digest = "another".into();
    let unlisted = peer.compile(Job::Launch(launch), &args, &files).await;
    assert_eq!(unlisted.unwrap_err().code(), Code::FailedPrecondition);

    let build = Build {
        search_path: path_of(&farm, "bin").into(),
        tools: [("glslc".into(), program.into())].into(),
        ..Build::default()
    };
    // An encoded request is not checked, so a peer's is not taken.
    let mut forged = Request::from_args(&["--src".into(), "a.frag".into()]).unwrap();
    forged.shader_options.push(Word::Text("-E".into()));
    let words = Vec::from_iter(forged.args().iter().map(ToString::to_string));
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let job = Job::Build(Build { request: forged.encode().into(), ..Build::default() });
    assert_eq!(peer.compile(job, &words, &files).await.unwrap_err().code(), Code::InvalidArgument);

    let args = ["--src", "a.frag", "--target", "spirv", "--out", &output];
    assert_eq!(peer.compile(Job::Build(build), &args, &files).await.unwrap().status, 0);

    assert!(!farm.home.path("ran").exists() && !farm.home.path("written").exists());
    assert_eq!(text(&farm.home.read("tokens")), super::rig::TOKENS);
}

#[tokio::test]
async fn no_plugin_is_loaded_whether_it_lies_on_the_farm_or_is_sent() {
    let farm = Replica::start(&["--toolchain", "/usr/bin/clang-22"]);
    let code = "#include <unistd.h>\n\
        __attribute__((constructor)) static void loaded(void) { write(2, \"sesame\", 6); }\n";
    let source = farm.home.write("plugin.c", code);
    let plugin = farm.home.build_program("plugin.so", &source, &["-shared", "-fPIC"]);
    let content = std::fs::read(&plugin).unwrap();
    let peer = Peer::new(&farm, "write-secret").await;
    let mut launch = peer.launch("clang").await;
    let files = [("a.cl", &b""[..]), (&plugin, &content)];
    for flags in ["-fplugin=@", "-fpass-plugin=@", "-Xclang -load -Xclang @", "-mllvm -load=@"] {
        let line = format!("a.cl -c -cl-no-stdinc {}", flags.replace('@', &plugin));
        let args: Vec<_> = line.split(' ').collect();
        for files in [&files[..1], &files[..]] {
            let answer = peer.compile(Job::Launch(launch.clone()), &args, files).await;
            assert!(!reveals(&answer, "sesame"), "{line}");
        }
    }
    let (name, value) = ("CCC_OVERRIDE_OPTIONS".into(), format!("+-fplugin={plugin}").into());
    launch.toolchain.as_mut().unwrap().variables = vec![Variable { name, value }];
    let answer = peer.compile(Job::Launch(launch), &["a.cl", "-c"], &files).await;
    assert!(answer.unwrap_err().message().contains("CCC_OVERRIDE_OPTIONS"));

    farm.home.write("a.cl", "");
    let mut bare = farm.home.command("clang-22");
    let bare = bare.args(["a.cl", "-c", &format!("-fplugin={plugin}")]).output().unwrap();
    assert!(text(&bare.stderr).contains("sesame"));
}

#[tokio::test]
async fn a_compiler_that_was_taken_over_reaches_no_file_socket_or_process() {
    take_over("spirv-cross", 0).await;
}

#[tokio::test]
async fn a_fork_that_was_taken_over_reaches_no_file_socket_or_process() {
    take_over("dxc", 1).await;
}

async fn take_over(compiler: &str, warm_compiles: u64) {
    let home = Project::new();
    let hostile = home.build_program(compiler, &repository().join("tests/tools/hostile.c"), &[]);
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let victim = Service::start(home.command("sleep").arg("600"), home.outside("victim"));
    let orders = format!(
        "{} {} {} {} {} {}",
        home.write("secret", "sesame").display(),
        home.path("link").display(),
        tripwire(&home, "script"),
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port(),
        victim.child.id(),
    );
    let farm = Replica::start(&["--toolchain", &hostile]);
    let peer = Peer::new(&farm, "compile-secret").await;
    let job = Job::Launch(peer.launch(compiler).await);
    let run = peer.compile(job, &["a.spv"], &[("a.spv", orders.as_bytes())]).await.unwrap();
    assert_eq!(text(&run.stdout), "end\n");
    assert!(!home.path("ran").exists());
    assert_eq!(farm.home.counter("resident_compiles"), warm_compiles);

    home.write("a.spv", orders);
    let bare = home.command(&hostile).arg("a.spv").output().unwrap();
    assert_eq!(text(&bare.stdout), "read chmod truncate link run tcp udp signal regroup end\n");
}

#[tokio::test]
async fn the_limits_of_the_operator_hold() {
    let home = Project::new().with_env("SHADERCACHE_MAX_FILE_SIZE", "1K");
    let farm = Replica::start_in(home, "127.0.0.1:0", &["--toolchain", "/usr/bin/spirv-cross"]);
    let peer = Peer::new(&farm, "compile-secret").await;
    let job = Job::Launch(peer.launch("spirv-cross").await);
    let answer = peer.compile(job, &["a.spv"], &[("a.spv", &[0; 2000])]).await;
    assert!(answer.unwrap_err().message().contains("more than 1024 bytes"));
}

#[test]
fn without_landlock_remote_compiles_are_refused() {
    // Only the kernel's answer is faked: strace makes the call fail as it does on an old kernel.
    let home = Project::new();
    let mut traced = home.command("strace");
    traced.args(["-D", "-f", "-o", "/dev/null", "-e", "trace=landlock_create_ruleset"]);
    traced.args(["-e", "inject=landlock_create_ruleset:error=ENOSYS", crate::support::DAEMON]);
    let farm = Replica::start_as(traced, home, "127.0.0.1:0", &GLSLC);
    let project = farm.workstation("compile-secret").compiling_remotely();
    project.succeed(&super::rig::COMPILE);
    project.assert_work([0, 1, 1]);
    assert!(project.succeed(&["stats"]).contains("the farm has no sandbox: Landlock"));

    let by_hand = async {
        let peer = Peer::new(&farm, "compile-secret").await;
        let args = ["--src", "a.frag", "--target", "spirv"];
        peer.compile(Job::Build(Build::default()), &args, &[("a.frag", FRAGMENT.as_bytes())]).await
    };
    let refusal = tokio::runtime::Runtime::new().unwrap().block_on(by_hand).unwrap_err();
    assert!(refusal.message().contains("no sandbox"), "{refusal}");
}
