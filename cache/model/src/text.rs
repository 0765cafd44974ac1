//! Text from users and other machines that is shown on terminals later.

use std::collections::BTreeMap;

const MAX_CHARS: usize = 255;
const MAX_REASONS: usize = 200;

/// The start of a text, without control characters.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(MAX_CHARS).collect()
}

/// Reasons hold flags and paths, so their number is bounded too.
pub fn count_reason(reasons: &mut BTreeMap<String, u64>, reason: &str) {
    let reason = printable(reason);
    let has_room = reasons.len() < MAX_REASONS || reasons.contains_key(&reason);
    *reasons.entry(if has_room { reason } else { "other".into() }).or_default() += 1;
}
