//! occ's command line.

mod archives;
mod atomics;
mod caching;
mod native;
mod opencl;
mod printf;
mod real_kernels;
mod running;
mod unsandboxed;
mod views;
mod vulkan;

use crate::support::{Project, text, tool};
use std::os::unix::fs::PermissionsExt;

const SCALE: &str = "kernel void scale(global float *v, float by) { v[get_global_id(0)] *= by; }\n";
const COMPUTE: &str = "#version 310 es\nlayout(local_size_x = 8) in;\n\
    layout(binding = 1) buffer Data { vec4 values[]; };\nvoid main() { values[0] += 1.0; }\n";
const OPENCL: &str = "--target spirv --sub-target opencl";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Project {
    /// Runs a command line that must succeed, and returns what it printed.
    #[track_caller]
    fn occ(&self, line: &str) -> String {
        self.succeed(&words(line))
    }

    /// Runs a command line that must fail with this among its messages.
    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let messages = self.fail(&words(line));
        assert!(messages.contains(cause), "{line}: {messages}");
    }

    /// Runs another program that must succeed, and returns what it printed.
    #[track_caller]
    fn external(&self, line: &str) -> String {
        let words = words(line);
        let output = self.command(words[0]).args(&words[1..]).output().unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// Makes a program of C source, for a tool that cannot be had or must misbehave.
    fn with_stand_in(self, name: &str, source: &str) -> Self {
        let program = self.build_program(name, &self.write(format!("{name}.c"), source), &[]);
        self.with_env("SHADERCACHE_TOOLS", &format!("{name}={program}"))
    }

    fn with_pocl_for_spirv(self) -> Self {
        self.with_env("OCL_ICD_VENDORS", &tool("pocl/etc/OpenCL/vendors"))
    }

    fn write_script(&self, name: &str, script: &str) {
        std::fs::set_permissions(self.write(name, script), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
