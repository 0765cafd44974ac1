//! Tells the daemon of a command that runs unchanged, for the statistics and the journal.

use crate::Connection;
use crate::fallback::Count;
use shadercache_key::explain::absolute;
use shadercache_model::Miss;
use shadercache_platform::as_bytes;
use shadercache_proto::UncacheableCall;
use std::path::Path;

pub async fn count(
    connection: &Connection,
    count: Count,
    program: &Path,
    args: &[impl AsRef<[u8]>],
) {
    let call = match count {
        Count::Repeat => UncacheableCall { is_repeat: true, ..UncacheableCall::default() },
        Count::Uncacheable { reason } => {
            let here = std::env::current_dir().unwrap_or_default();
            let paths = args.iter().map(AsRef::as_ref).filter(|word| !word.starts_with(b"-"));
            let call = Miss {
                compiler: program.file_name().unwrap_or_default().to_string_lossy().into(),
                working_folder: here.to_string_lossy().into(),
                sources: paths.map(|path| absolute(as_bytes(&here), path)).collect(),
                causes: vec![reason.clone()],
                ..Miss::default()
            };
            UncacheableCall { reason, call: Some(call.into()), is_repeat: false }
        }
    };
    let _ = connection.admin().count_uncacheable(call).await;
}
