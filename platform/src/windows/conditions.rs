//! What a daemon keeps of the client that started it. Here it sheds all that could be compared: it
//! leaves the client's job and sets its own priority. Its pipe decides about elevation.

pub use crate::types::Comparison;

pub struct Conditions;

impl Conditions {
    pub fn of_daemon() -> Vec<u8> {
        Vec::new()
    }

    pub fn compare_with(_encoded: &[u8], _daemon_pid: Option<u32>) -> Comparison {
        Comparison::default()
    }
}
