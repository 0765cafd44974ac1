//! What a result depends on, for a client that asks.

use super::request::Request;
use prost::Message;
use shadercache_proto::{Question, Report, Trace};
use shadercache_store::Entry;

impl Request {
    pub fn inputs_of(&self, entry: &Entry) -> Vec<Question> {
        let trace = self.begin.list_inputs.then(|| Trace::decode(entry.trace.clone()).ok());
        trace.flatten().map_or_else(Vec::new, |trace| self.job.questions(&trace))
    }

    pub fn inputs_in(&self, report: &Report) -> Vec<Question> {
        let observations = report.observations.iter().filter(|_| self.begin.list_inputs);
        observations.filter_map(|seen| seen.question.clone()).collect()
    }
}
