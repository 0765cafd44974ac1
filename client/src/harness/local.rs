//! What a client of the user's own daemon does beyond calling it: it finds the tools, and it has
//! the calls built whose tools that daemon cannot run.

use crate::Connection;
use crate::daemons::ephemeral_settings;
use crate::ephemeral_folder::EphemeralFolder;
use crate::tools::OwnTools;
use anyhow::Result;
use shadercache_model::ToolSearch;
use shadercache_pipeline::Tool;
use shadercache_proto::harness_call::Work;
use shadercache_proto::harness_client::HarnessClient;
use shadercache_proto::{
    HarnessCall, HarnessContext, HarnessReply, MAX_HARNESS_MESSAGE_BYTES, ShaderLanguage, Verdict,
};
use shadercache_settings::Settings;
use shadercache_tools::TOOL_CHECK_INTERVAL;
use std::sync::Arc;
use std::time::Instant;
use tonic::transport::Channel;

/// A set of tools, with a bit for each. A stream works it out for every call.
type Needs = u32;

pub struct Local {
    pub settings: Settings,
    tools: OwnTools,
    ephemeral_folder: EphemeralFolder,
}

impl Local {
    pub fn new(settings: &Settings) -> Self {
        let tools = OwnTools::new(settings);
        Self { settings: settings.clone(), tools, ephemeral_folder: EphemeralFolder::default() }
    }

    /// For a single call.
    pub fn context(&self, work: &Work) -> HarnessContext {
        context(&self.settings, self.find(needs_of(work)))
    }

    /// Has the ephemeral daemon build a leased call, and reports the result on `cache`.
    pub async fn build_leased(&self, work: Work, cache: Channel) -> HarnessReply {
        let tools = self.find(needs_of(&work));
        let built = self.on_ephemeral_daemon(work.clone(), tools.clone()).await;
        let mut reply = built.unwrap_or_else(|error| HarnessReply {
            verdict: Verdict::Failed.into(),
            log: format!("the daemon cannot run these tools, and no other starts: {error:#}"),
            ..HarnessReply::default()
        });
        if matches!(reply.verdict(), Verdict::Ok | Verdict::Rejected) {
            let report = HarnessCall {
                context: Some(context(&self.settings, tools)),
                work: Some(work),
                report: Some(reply.clone().into()),
                ..HarnessCall::default()
            };
            // The result stands, stored or not.
            let stored = stub(cache).call(report).await.map(tonic::Response::into_inner);
            let stored = stored.ok().filter(|stored| stored.verdict() == Verdict::Ok);
            reply.log.extend(stored.map(|stored| stored.log));
        }
        HarnessReply { hit: false, ..reply }
    }

    async fn on_ephemeral_daemon(&self, work: Work, tools: ToolSearch) -> Result<HarnessReply> {
        let settings = ephemeral_settings(&self.settings, self.ephemeral_folder.get()?.path());
        let connection = Connection::open(&settings).await?;
        let context = Some(context(&settings, ToolSearch { is_ephemeral: true, ..tools }));
        let call = HarnessCall { context, work: Some(work), ..HarnessCall::default() };
        Ok(stub(connection.channel.clone()).call(call).await?.into_inner())
    }

    fn find(&self, needs: Needs) -> ToolSearch {
        let needed = Tool::ALL.iter().copied().filter(|&tool| needs & need(tool, true) != 0);
        self.tools.forget();
        self.tools.describe(&Vec::from_iter(needed))
    }
}

/// What one stream has told its daemon.
pub struct StreamContext {
    local: Arc<Local>,
    /// Those of all its calls so far.
    needs: Needs,
    checked: Instant,
    told: Option<ToolSearch>,
}

impl StreamContext {
    pub fn new(local: Arc<Local>) -> Self {
        Self { local, needs: 0, checked: Instant::now(), told: None }
    }

    /// What has to go with this call, if anything is new.
    pub fn news(&mut self, work: &Work) -> Option<HarnessContext> {
        let needs = needs_of(work);
        let all_needs = self.needs | needs;
        let is_recent = || needs == 0 || self.checked.elapsed() < TOOL_CHECK_INTERVAL;
        if self.told.is_some() && all_needs == self.needs && is_recent() {
            return None;
        }
        self.needs = all_needs;
        let tools = self.local.find(all_needs);
        self.checked = Instant::now();
        if self.told.replace(tools.clone()).as_ref() == Some(&tools) {
            return None;
        }
        Some(context(&self.local.settings, tools))
    }
}

fn needs_of(work: &Work) -> Needs {
    match work {
        Work::Build(shader) => {
            let is_assembly = shader.language == ShaderLanguage::SpirvAssembly as i32;
            let optimizes = shader.recipe != 0;
            need(Tool::Glslc, !is_assembly)
                | need(Tool::SpirvAs, is_assembly)
                | need(Tool::SpirvOpt, shader.strip || optimizes)
                | need(Tool::SpirvVal, shader.validate || optimizes)
        }
        Work::Validate(_) => need(Tool::SpirvVal, true),
        Work::Disassemble(_) => need(Tool::SpirvDis, true),
        Work::Get(_) | Work::Put(_) => 0,
    }
}

fn need(tool: Tool, is_needed: bool) -> Needs {
    Needs::from(is_needed) << tool as u32
}

fn context(settings: &Settings, tools: ToolSearch) -> HarnessContext {
    HarnessContext {
        preferences: Some(settings.preferences.clone().into()),
        tools: Some(tools.into()),
    }
}

pub fn stub(channel: Channel) -> HarnessClient<Channel> {
    HarnessClient::new(channel).max_decoding_message_size(MAX_HARNESS_MESSAGE_BYTES)
}
