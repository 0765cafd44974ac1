//! OpenCL's `printf` in host objects and PTX.

use crate::support::Project;

const KERNEL: &str = r#"kernel void k() {
    printf("%5.1v4hlf|%v3hhx|%d%%|%v2ld %v2hd %s\n", (float4)(1, 2, 3, 4.5f), (uchar3)(1, 2, 255), 7,
           (long2)(-1, 1L << 40), (short2)(-3, 3), "end");
}"#;

#[test]
fn printf_prints_vectors() {
    let project = Project::new();
    project.write("a.cl", KERNEL);
    let main = project.write("main.c", "void k(void *, void *); int main(void) { k(0, 0); }");
    for flags in ["", "--emit-debug-info -- -O0"] {
        project.occ(&format!("--src a.cl --target host {flags}"));
        let printed = project.external(&project.build_program("main", &main, &["a.o"]));
        assert_eq!(printed, "  1.0,  2.0,  3.0,  4.5|1,2,ff|7%|-1,1099511627776 -3,3 end\n");
        let ptx = project.occ(&format!("--src a.cl --target ptx --out - {flags}"));
        // The text "%x,%x,%x".
        assert!(ptx.contains("37, 120, 44, 37, 120, 44, 37, 120"), "{ptx}");
    }
    project.write("a.cl", KERNEL.replace("%v3hhx", "%x"));
    project.refuses("--src a.cl --target host", "printf is given a vector of 3 for %x");
}
