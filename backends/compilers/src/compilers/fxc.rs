//! Microsoft's compiler of HLSL to DXBC, for Direct3D 9 to 12. The flags are those of its manual.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::{BString, ByteSlice};
use shadercache_model::{BatchSyntax, Binding, Compiler, FileSyntax, Invocation, NotStored};
use shadercache_model::{OutputKind, PortableRules, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["fxc"],
    origin: "the Windows SDK",
    parse,
    response_file: Some(read_option_file),
    portable: Some(PortableRules {
        late_libraries: &["d3dcompiler_47"],
        // It writes no depfile, so only a recorder that sees its lookups will do.
        query: |_| Err(NotStored::Unsure("fxc's includes")),
        ..PortableRules::without_includes("")
    }),
    probe: &["/?"],
    adapts_to_terminal: false,
    batch: BatchSyntax {
        entry: Some("-E"),
        stage: Some("-T"),
        files: FileSyntax::Last("-Fo"),
        target: |target| target.only("dxbc"),
        ..BatchSyntax::COMPILER
    },
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("-Fc -Fd -Fe -Fh -Fl -Fo -Fx", JoinedOrSeparate, Writes(OutputKind::File)),
    ("-I", JoinedOrSeparate, Folder),
    ("-setprivate -setrootsignature -shtemplate -verifyrootsignature", Separate(1), File),
    ("-D -E -T -Vn", JoinedOrSeparate, Keyed),
    // Debug information holds the sources' whole paths.
    ("-Zi", Switch, Binds(Binding::WorkingFolder)),
    (
        "-Cc -Gch -Gdp -Gec -Ges -Gfa -Gfp -Gis -Gpp -Lx -Ni -No -O0 -O1 -O2 -O3 -Od -Op
         -Qstrip_debug -Qstrip_priv -Qstrip_reflect -Qstrip_rootsignature -Vd -Vi -WX -Zpc -Zpr
         -all_resources_bound -enable_unbounded_descriptor_tables -matchUAVs -mergeUAVs -nologo
         -res_may_alias",
        Switch,
        Keyed,
    ),
    ("-? -compress -decompress -dumpbin -extractrootsignature -getprivate -help", Switch, TooHard),
    ("-P", Joined, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let with_dash = |word: &[u8]| Some([b"-", word.strip_prefix(b"/")?].concat());
    let flags = Flags::read_respelled(TABLE, args, with_dash)?;
    let paths = flags.0.iter().filter(|flag| matches!(flag.role, Writes(_) | Folder | Source));
    // A colon may stand between a flag and its value, and a dash is an ordinary name.
    if paths.flat_map(|flag| &flag.values).any(|path| path.starts_with(b":") || *path == "-") {
        return Err(Uncacheable::TooHard("a path behind a colon, or named -"));
    }
    // The object names its PDB.
    flags.invocation(if flags.has("-Fd") { Binding::WorkingFolder } else { Binding::Free })
}

/// Its manual asks for one option a line. It says nothing of quotes, so such a file runs uncached.
fn read_option_file(text: &[u8]) -> Result<Vec<BString>, Uncacheable> {
    let is_plain = |word: &&[u8]| {
        !word.is_empty() && word.iter().all(|it| it.is_ascii_graphic() && !b"\"'@#".contains(it))
    };
    let mut words = Vec::new();
    for line in text.lines() {
        let option = Vec::from_iter(line.split_str(" "));
        if option.len() > 2 || !option.iter().all(is_plain) || !b"/-".contains(&line[0]) {
            return Err(Uncacheable::TooHard("an unusual response file"));
        }
        words.extend(option.into_iter().map(BString::from));
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Invocation, Uncacheable> {
        parse(&Vec::from_iter(line.split(' ').map(BString::from)))
    }

    #[test]
    fn an_option_file_has_one_option_a_line() {
        let words = read_option_file(b"/T ps_5_0\r\n/Zi\r\n/I C:\\inc\\\r\n").unwrap();
        assert_eq!(words, ["/T", "ps_5_0", "/Zi", "/I", r"C:\inc\"]);
        for unusual in ["/Zi\n\n/Od", " /Zi", "/I a b", "/I \"a\"", "a.hlsl", "@more"] {
            assert!(read_option_file(unusual.as_bytes()).is_err(), "{unusual}");
        }
    }

    #[test]
    fn it_takes_the_line_that_msbuild_gives_it() {
        let line = r"/Iinc /Zi /Emain /Od /FoC:\out\a.cso /T ps_5_0 /nologo a.hlsl";
        let invocation = parsed(line).unwrap();
        assert_eq!(invocation.outputs[0].path, r"C:\out\a.cso");
        assert_eq!(Vec::from_iter(invocation.sources()), ["a.hlsl"]);
        assert_eq!(invocation.binding, Binding::WorkingFolder);
        for line in ["/Fo:a.cso a.hlsl", "/Pa.i a.hlsl", "/dumpbin a.cso", "-Zs a.hlsl"] {
            assert!(parsed(line).is_err(), "{line}");
        }
    }
}
