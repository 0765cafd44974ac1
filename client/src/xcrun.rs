//! `shadercache xcrun metal ARGS`. Apple's xcrun only finds a tool, and sets variables for it.

use crate::program::Program;
use bstr::ByteSlice;
use shadercache_compilers::compilers::metal::xcrun_options;
use shadercache_platform::program::own_path;
use shadercache_platform::{as_bytes, as_path};
use std::ffi::OsString;
use std::process::{Command, Stdio};

/// The launcher again, in front of that tool and under those variables. `None` if the program is
/// to run unchanged.
pub fn launcher_for_tool(program: &Program, args: &[OsString]) -> Option<Command> {
    if program.file_name() != "xcrun" {
        return None;
    }
    let count = xcrun_options(&Vec::from_iter(args.iter().map(as_bytes)))?;
    let ask = |question: [&str; 2]| {
        let mut xcrun = Command::new(&program.path);
        let answer =
            xcrun.args(&args[..count]).args(question).stdin(Stdio::null()).output().ok()?;
        answer.status.success().then_some(answer.stdout)
    };
    let (tool, variables) = (ask(["--find", "metal"])?, ask(["env", "-0"])?);
    let tool = Some(as_path(tool.trim_ascii_end())).filter(|tool| tool.is_file())?;
    let variables = variables.split_str("\0").filter_map(|it| it.split_once_str("="));
    let mut command = Command::new(own_path()?);
    command.envs(variables.map(|(name, value)| (as_path(name), as_path(value))));
    command.arg(tool).args(&args[count + 1..]);
    Some(command)
}
