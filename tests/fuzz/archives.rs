use super::for_edits_of;
use crate::support::{Project, repository};
use shadercache_fubar::{
    AddressSpace, Archive, Argument, Entry, Function, FunctionKind, Module, Options, TargetSet,
    Version, parse_targets, read_spvc, write_spvc,
};
use shadercache_pipeline::spirv;

fn archive(version: Version, compressed: bool) -> Vec<u8> {
    let buffer = Argument { size: 4, address_space: AddressSpace::GLOBAL, ..Argument::default() };
    let kernel = Function {
        name: "scale".into(),
        kind: FunctionKind::KERNEL,
        arguments: vec![buffer; 2],
        ..Function::default()
    };
    let mut targets = TargetSet::Minimal.targets(version);
    targets.dedup_by_key(|target| target.backend());
    let entries = targets.into_iter().map(|target| Entry {
        word: target.word(version).unwrap(),
        toolchain: 220_100,
        functions: vec![kernel.clone()],
        payload: b"abc".into(),
    });
    Archive { version, compressed, entries: entries.collect() }.write().unwrap()
}

#[test]
fn any_archive_that_is_read_can_be_described_and_keeps_its_payloads() {
    let read = |file: &[u8]| {
        let Ok(archive) = Archive::read(file, 1 << 16) else { return false };
        assert!(!archive.to_string().is_empty());
        assert!(archive.entries.iter().all(|entry| entry.payload == b"abc"));
        let _ = Archive { compressed: false, ..archive }.write();
        true
    };
    for_edits_of(&Version::ALL.map(|version| archive(version, false)), 3000, read);
    for_edits_of(&[archive(Version::V7, true)], 40, read);
}

#[test]
fn any_container_that_is_read_can_be_written_again() {
    let module = Module { spirv: vec![7; 20], functions: vec![(FunctionKind::KERNEL, "k".into())] };
    for_edits_of(&[write_spvc(&[module.clone(), module]).unwrap()], 3000, |container| {
        let Ok(modules) = read_spvc(container) else { return false };
        assert_eq!(read_spvc(&write_spvc(&modules).unwrap()), Ok(modules));
        true
    });
}

#[test]
fn any_file_of_targets_or_options_is_read_or_refused() {
    let targets = r#"[ { "type": "CUDA", "sm": [8, 6], "ptx": [8, 0], "is_ptx": true, // note
        "image_depth_compare_support": false }, /* a */ { "type": "Host", "arch": "x86", "tier": 3 } ]"#;
    for_edits_of(&[targets], 2000, |file| {
        let Ok(targets) = parse_targets(file) else { return false };
        for target in targets {
            assert!(!target.to_string().is_empty());
            let _ = Version::ALL.map(|version| target.word(version));
        }
        true
    });
    for_edits_of(
        &[r#"{ "cuda": { "max_registers": 32 }, "debug": { }, # note
        "other": "x" }"#],
        2000,
        |file| Options::parse(file).map(|o| o.ignored_keys()).is_ok(),
    );
}

#[test]
fn any_spirv_module_is_reflected_or_refused() {
    let source = repository().join("examples/shaders/lighting.frag");
    let binary = Project::new().command("glslc").arg(source).args(["-o", "-"]).output().unwrap();
    for_edits_of(&[binary.stdout], 500, |binary| {
        let reflect = |m: spirv::Module| (m.entry_points(), m.descriptors(), m.functions());
        spirv::Module::parse(binary).map(reflect).is_ok()
    });
}
