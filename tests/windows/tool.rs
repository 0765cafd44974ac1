//! The program that the tests run under `exec`, in the place of a script. Under the names `glslc`
//! and `spirv-val`, of which no package has a Windows build, it stands in for those.

use std::io::{self, Read, Write};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

#[cfg(windows)]
#[allow(unsafe_code)]
fn press_ctrl_c() {
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: Option<extern "system" fn(u32) -> i32>, add: i32) -> i32;
        fn GenerateConsoleCtrlEvent(event: u32, group: u32) -> i32;
    }
    extern "system" fn carry_on(_: u32) -> i32 {
        1
    }
    // SAFETY: the calls take numbers, and a handler that does nothing.
    unsafe {
        SetConsoleCtrlHandler(Some(carry_on), 1);
        GenerateConsoleCtrlEvent(0, 0);
    }
}

#[cfg(not(windows))]
fn press_ctrl_c() {
    unreachable!("only the tests of Windows run this program");
}

fn main() -> io::Result<ExitCode> {
    let own = env::current_exe()?;
    let args = Vec::from_iter(env::args().skip(1));
    let args = Vec::from_iter(args.iter().map(String::as_str));
    let after = |flag| args.iter().skip_while(|&&word| word != flag).nth(1).unwrap_or(&"");
    let ending = |end| args.iter().find(|word| word.ends_with(end)).unwrap_or(&"");
    if own.ends_with("glslc.exe") {
        let mut glslang = Command::new(fs::read_to_string(own.with_file_name("glslang"))?);
        glslang.args(["-V", "--quiet", ending(".frag"), "-o", after("-o")]);
        return Ok(u8::from(!glslang.status()?.success()).into());
    }
    if own.ends_with("spirv-val.exe") {
        return Ok(u8::from(!fs::read(ending(".spv"))?.starts_with(b"\x03\x02\x23\x07")).into());
    }
    match args[..] {
        ["child", ..] => drop(Command::new(own).args(&args[1..]).status()?),
        ["copy-first", output, ref inputs @ ..] => {
            let content = inputs.iter().find_map(|path| fs::read(path).ok());
            fs::create_dir_all("made")?;
            fs::write("draft", content.unwrap_or_default())?;
            fs::rename("draft", output)?;
        }
        ["count", folder] => write!(io::stdout(), "{}", fs::read_dir(folder)?.count())?,
        ["append", file] => {
            fs::File::options().append(true).create(true).open(file)?.write_all(b".")?
        }
        ["input"] => drop(io::stdin().read_to_end(&mut Vec::new())?),
        ["read-and-wait", input] => {
            io::stdout().write_all(&fs::read(input)?)?;
            fs::write("waits", "")?;
            while fs::exists("waits")? {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        // While it lives, nobody can open the file.
        #[cfg(windows)]
        ["hold", file] => {
            use std::os::windows::fs::OpenOptionsExt;
            let _held = fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .share_mode(0)
                .open(file)?;
            fs::write("waits", "")?;
            std::thread::sleep(Duration::from_secs(300));
        }
        ["interrupt", program, ..] => {
            let mut child = Command::new(program).args(&args[2..]).spawn()?;
            while !fs::exists("waits")? {
                std::thread::sleep(Duration::from_millis(10));
            }
            press_ctrl_c();
            std::process::exit(child.wait()?.code().unwrap_or(0));
        }
        ["exit", status] => std::process::exit(status.parse().unwrap_or(1)),
        _ => write!(io::stdout(), "{args:?}")?,
    }
    Ok(ExitCode::SUCCESS)
}
