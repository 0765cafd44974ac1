//! The files of a call of the `Library` service: those that it brought, and those that its caller
//! sends when it is asked. None comes from a disk.

use crate::services::deadline::HOLDING_A_CORE;
use bytes::Bytes;
use shadercache_actions::CallerFiles;
use shadercache_engine::async_trait;
use shadercache_model::{
    FileKind, FilePath, FileQuery, FileState, InputBudget, Limits, MemoryNode, MemoryView,
    RequestError, SuppliedFile,
};
use shadercache_proto::CompileReply;
use std::collections::{BTreeMap, HashMap};
use tokio::sync::{Mutex, mpsc};

pub type Replies = mpsc::Sender<Result<CompileReply, tonic::Status>>;
pub type Answer = BTreeMap<String, Bytes>;

/// The way to a caller who answers questions.
pub struct QueryChannel {
    pub id: u64,
    pub replies: Replies,
    pub answers: mpsc::Receiver<Answer>,
}

pub struct CallFiles {
    pub view: MemoryView,
    limits: Limits,
    asked: Mutex<Asked>,
}

struct Asked {
    questions: Option<QueryChannel>,
    /// The names that were sent and not answered yet, with their places. A compile that has lost
    /// to a late hit may leave some behind.
    open: BTreeMap<String, FilePath>,
    known: HashMap<FilePath, MemoryNode>,
    budget: InputBudget,
}

impl CallFiles {
    pub fn new(view: MemoryView, limits: Limits, questions: Option<QueryChannel>) -> Self {
        let budget = InputBudget::new(limits);
        let asked = Asked { questions, open: BTreeMap::new(), known: HashMap::new(), budget };
        Self { view, limits, asked: Mutex::new(asked) }
    }

    /// What is at each path. The caller is asked once, for all that is not known yet.
    pub async fn find(&self, queries: &[FileQuery]) -> Result<Vec<MemoryNode>, RequestError> {
        let asked = &mut *self.asked.lock().await;
        asked.receive(&self.view).await?;
        let places: Vec<_> = queries.iter().map(|query| self.view.place(&query.path)).collect();
        let mut wanted = BTreeMap::new();
        for (query, place) in queries.iter().zip(&places) {
            if asked.known.contains_key(place) {
                continue;
            }
            if let Some(node) = self.view.find(place) {
                asked.known.insert(place.clone(), node);
            } else {
                wanted.insert(self.view.name(&query.path, place).to_string(), place.clone());
            }
        }
        if let Some(QueryChannel { id, replies, .. }) = &asked.questions
            && !wanted.is_empty()
        {
            let names = wanted.keys().cloned().collect();
            let question = CompileReply { id: *id, wanted: names, ..CompileReply::default() };
            in_time(replies.send(Ok(question))).await?.map_err(|_| RequestError::Withdrawn)?;
            asked.open = wanted;
            asked.receive(&self.view).await?;
        }
        let node = |place| asked.known.get(place).cloned().unwrap_or(MemoryNode::Absent);
        Ok(places.iter().map(node).collect())
    }
}

impl Asked {
    async fn receive(&mut self, view: &MemoryView) -> Result<(), RequestError> {
        let Some(questions) = self.questions.as_mut().filter(|_| !self.open.is_empty()) else {
            return Ok(());
        };
        let ended = || RequestError::Invalid("the calls ended before a question's answer".into());
        let mut answer = in_time(questions.answers.recv()).await?.ok_or_else(ended)?;
        for (name, place) in std::mem::take(&mut self.open) {
            let node = match answer.remove(&name) {
                Some(content) => {
                    self.budget.admit(name.as_bytes(), content.len() as u64)?;
                    MemoryNode::new_file(&place, content)
                }
                None => view.unanswered(&place),
            };
            self.known.insert(place, node);
        }
        Ok(())
    }
}

async fn in_time<T>(event: impl Future<Output = T>) -> Result<T, RequestError> {
    let late = |_| RequestError::Timeout(format!("no answer came within {HOLDING_A_CORE:?}"));
    tokio::time::timeout(HOLDING_A_CORE, event).await.map_err(late)
}

#[async_trait]
impl CallerFiles for CallFiles {
    async fn ask(&self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError> {
        let nodes = self.find(&queries).await?;
        let found = queries.iter().zip(nodes);
        Ok(found.map(|(query, node)| node.state(query.access, self.limits.file_bytes)).collect())
    }

    async fn need(
        &self,
        queries: Vec<FileQuery>,
        _: Vec<FilePath>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        let nodes = self.find(&queries).await?;
        let budget = &mut InputBudget::new(self.limits);
        queries
            .into_iter()
            .zip(nodes)
            .map(|(query, node)| Ok(node.supply(query, budget)?))
            .collect()
    }

    async fn wish(&self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError> {
        let nodes = self.find(&queries).await?;
        let supply = |(query, node): (FileQuery, MemoryNode)| {
            let supplied = node.supply(query.clone(), &mut InputBudget::new(self.limits));
            let state = FileState::of(FileKind::Other);
            supplied.unwrap_or(SuppliedFile { query, state, content: Bytes::new() })
        };
        Ok(queries.into_iter().zip(nodes).map(supply).collect())
    }
}
