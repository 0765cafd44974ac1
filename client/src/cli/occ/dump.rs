//! `--fubar-dis`: an archive as text.

use super::files::{print, read_file};
use super::load;
use crate::program;
use anyhow::{Context, Result, ensure};
use bstr::{BStr, ByteSlice};
use shadercache_compilers::occ::Args;
use shadercache_fubar::{Archive, Backend, Entry, read_spvc};
use shadercache_platform::process::keep_status;
use shadercache_settings::Settings;
use std::io::Write;
use std::process::{Command, Stdio};

/// The programs that may show a kind of payload, and their flags.
type Disassembler = (&'static [&'static str], &'static [&'static str]);

const SPIRV: Disassembler = (&["spirv-dis"], &[]);
const BITCODE: Disassembler = (&["llvm-dis-22", "llvm-dis"], &["-o", "-"]);
const OBJECT: Disassembler = (&["llvm-objdump-22", "llvm-objdump", "objdump"], &["-d", "-r"]);
const CUBIN: Disassembler = (&["cuobjdump"], &["--dump-sass"]);
const METAL: Disassembler = (&["metal-objdump"], &["-d"]);

pub fn print_archive(args: &Args, path: &BStr, settings: &Settings) -> Result<bool> {
    let archive = Archive::read(&read_file(path)?, settings.limits().result_bytes);
    let archive = archive.with_context(|| path.to_string())?;
    let count = archive.entries.len();
    ensure!(
        args.fubar_dis_index.is_none_or(|index| index < count),
        "{path} has only {count} entries"
    );
    let backend = args.fubar_dis_backend.as_deref().and_then(Backend::named);
    let chosen = archive.entries.iter().enumerate().filter(|(index, entry)| {
        args.fubar_dis_index.is_none_or(|wanted| wanted == *index)
            && backend.is_none_or(|wanted| entry.word.backend() == Some(wanted))
    });
    print(format!("{}\n", archive.summary()).as_bytes())?;
    for (index, entry) in chosen.clone() {
        let mut shown = entry.clone();
        let prefix = args.fubar_dis_filter.as_deref().unwrap_or_default();
        shown.functions.retain(|function| function.name.starts_with(prefix));
        if shown.functions.is_empty() && !prefix.is_empty() {
            continue;
        }
        print(format!("\nentry {index}: {shown}\n").as_bytes())?;
        let code =
            code(entry).unwrap_or_else(|error| format!("no disassembly: {error:#}\n").into());
        // The text comes from the file, and must not steer the terminal.
        let harmless = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
        print(code.chars().filter(harmless).collect::<String>().as_bytes())?;
    }
    if args.fubar_dis_load { load::test_entries(chosen) } else { Ok(true) }
}

fn code(entry: &Entry) -> Result<Vec<u8>> {
    let payload = &entry.payload[..];
    match entry.word.backend().context("the back end is not known")? {
        Backend::Cuda if payload.starts_with(b"\x7fELF") => disassemble(CUBIN, payload),
        Backend::Cuda => Ok(payload.into()),
        Backend::OpenCl if payload.starts_with(b"BC") => disassemble(BITCODE, payload),
        Backend::OpenCl => disassemble(SPIRV, payload),
        Backend::Host => disassemble(OBJECT, payload),
        Backend::Metal => disassemble(METAL, payload),
        Backend::Vulkan => {
            let modules =
                read_spvc(payload)?.into_iter().map(|module| disassemble(SPIRV, &module.spirv));
            Ok(modules.collect::<Result<Vec<_>>>()?.concat())
        }
    }
}

fn disassemble((names, flags): Disassembler, binary: &[u8]) -> Result<Vec<u8>> {
    let program = names.iter().find_map(|name| program::find(name.as_ref()));
    let program = program.with_context(|| format!("{} is not on PATH", names[0]))?;
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(binary)?;
    let mut command = Command::new(&program.path);
    keep_status(&mut command);
    let output = command.args(flags).arg(file.path()).stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{}",
        output.stderr.lines().next().unwrap_or_default().as_bstr()
    );
    Ok(output.stdout.replace(file.path().as_os_str().as_encoded_bytes(), "payload"))
}
