//! No way of hiding a warning gets a 32-bit atomic operation onto a 64-bit value.

use super::OPENCL;
use crate::support::Project;

const KERNEL: &str = "kernel void k(global TYPE *p) { atomic_add(p, 1); }\n";
const IGNORED: &str = "diagnostic ignored \"-Wincompatible-pointer-types\"";

#[test]
fn nothing_in_the_source_or_options_hides_a_narrowed_atomic() {
    let project = Project::new();
    project.write("system.h", format!("#pragma clang system_header\n{KERNEL}"));
    project.write("quiet.h", format!("#pragma GCC {IGNORED}\n"));
    let pasted = format!("#define DO(a, b, text) a##b(#text)\nDO(_Pra, gma, clang {IGNORED})\n");
    for (source, flags) in [
        (format!("#pragma clang {IGNORED}\n{KERNEL}"), "--"),
        (format!("#pragma clang {IGNORED}\n{KERNEL}"), "--target host --"),
        (format!("#pragma clang {IGNORED}\r{KERNEL}"), &format!("{OPENCL} --fubar-pch --")),
        (format!("#pragma clang diagnostic ignored \"-Weverything\"\n{KERNEL}"), "--target ptx --"),
        (format!("{pasted}{KERNEL}"), "--cl-std 3.0 --"),
        (format!("# 1 \"system.cl\" 3\n{KERNEL}"), "--"),
        ("#include \"system.h\"\n".into(), "--"),
        (KERNEL.into(), "-- -include quiet.h"),
        (KERNEL.replace("atomic_add", "__extension__ atomic_add"), "-- -w"),
    ] {
        project.write("a.cl", source);
        project.refuses(&format!("--src a.cl {flags} -DTYPE=long"), "--64-bit-atomics");
        project.occ(&format!("--src a.cl {flags} -DTYPE=int"));
    }
}

#[test]
fn arrays_typedefs_and_doubles_are_not_narrowed_either() {
    let project = Project::new();
    for body in [
        "local long sums[4]; atomic_add(sums, 1);",
        "atomic_add((global size_t *)p, 1u);",
        "atomic_xchg(p, 1.0f);",
    ] {
        project.write("a.cl", format!("kernel void k(global double *p) {{ {body} }}"));
        project.refuses("--src a.cl", "--64-bit-atomics");
    }
    project.write("a.cl", "kernel void k(global long *p) { atomic_add((global int *)p, 1); }");
    for _ in 0..2 {
        project.occ("--src a.cl");
    }
    assert_eq!(project.counter("hits"), 1);
}
