use super::command_lines::job;
use super::for_edits_of;
use bstr::ByteSlice;
use shadercache_key::{Job, Manifest, explain};
use shadercache_model::Digest;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, ManifestEntry, Observation, OutputFile, Report,
    Run, StoredResult,
};
use shadercache_proto::{Stored, journal};

const LINE: &[u8] = b"glslc /s/src/a.frag -I/s/inc -I../up -MD -MF /o/a.d -o /o/a.spv";

/// `text` is the paths that the compile read, its warnings and its depfile, with `|` between.
fn compile(text: &[u8]) -> Option<(Run, Report)> {
    let [paths, stderr, depfile] = text.splitn_str(3, "|").collect::<Vec<_>>().try_into().ok()?;
    let seen = |path: &[u8]| Observation {
        query: FileQuery::new(AccessKind::Content, path),
        state: FileState::with_digest(FileKind::File, Digest::of(path)),
    };
    let file = |output, content: &[u8]| OutputFile {
        output,
        content: content.to_vec().into(),
        ..OutputFile::default()
    };
    let job = job(LINE, "/build")?;
    let index =
        |path: &str| job.invocation.outputs.iter().position(|o| o.path == path).unwrap() as u32;
    let files = vec![file(index("/o/a.spv"), b"code"), file(index("/o/a.d"), depfile)];
    let run = Run { stderr: stderr.to_vec().into(), files, ..Run::default() };
    Some((
        run,
        Report { observations: paths.split_str(" ").map(seen).collect(), ..Report::default() },
    ))
}

const COMPILE: &[u8] = b"/s/src/a.frag /s/inc/b.h ../up/c.h /usr/d.h|/s/inc/b.h:1: warning: \
    '/s/src/x'|/o/a.spv: /s/src/a.frag /s/inc/b.h ../up/c.h /usr/d.h\n";

fn record(job: &Job, text: &[u8]) -> Option<(Run, ManifestEntry, StoredResult)> {
    let (run, report) = compile(text)?;
    let (entry, result) = job.record(&[], &run, &report).ok()?;
    Some((run, entry, result))
}

#[test]
fn any_depfile_and_any_diagnostics_come_back_byte_for_byte() {
    let job = job(LINE, "/build").unwrap();
    for_edits_of(&[COMPILE], 3000, |text| {
        let Some((run, entry, result)) = record(&job, text) else { return false };
        assert_eq!(job.render(&entry, &result), Some(run));
        true
    });
}

#[test]
fn any_manifest_entry_and_any_result_is_replayed_or_passed_over() {
    let job = job(LINE, "/build").unwrap();
    let (_, entry, result) = record(&job, COMPILE).unwrap();
    let (_, report) = compile(COMPILE).unwrap();
    for_edits_of(&[entry.clone().encode()], 3000, |bytes| {
        let Some(entry) = ManifestEntry::decode(bytes.to_vec().into()) else { return false };
        job.render(&entry, &result);
        job.causes(&[&entry], &report.observations);
        let set: Manifest<()> = [(entry, ())].into_iter().collect();
        let mut replay = set.replay(&job, &[FileState::default()]);
        let answers = replay
            .queries
            .iter()
            .map(|asked| FileState::with_digest(FileKind::File, Digest::of(&asked.path)));
        replay.answer(&answers.collect::<Vec<_>>());
        replay.matches().all(|(entry, ())| job.render(entry, &result).is_some())
    });
    for_edits_of(&[result.clone().encode()], 3000, |bytes| {
        StoredResult::decode(bytes.to_vec().into())
            .is_some_and(|result| job.render(&entry, &result).is_some())
    });
}

#[test]
fn any_journal_of_misses_is_explained() {
    let lines = [LINE, b"glslc /s/src/a.frag -DX -o /o/a.spv"];
    let misses = lines.map(|line| {
        journal::encode(job(line, "/build").unwrap().describe(&[FileState::default()]))
    });
    for_edits_of(&[misses.concat()], 2000, |journal| {
        let misses: Vec<_> = journal::decode(journal).collect();
        misses.split_last().map(|(last, earlier)| explain::explain(last, earlier)).is_some()
    });
}
