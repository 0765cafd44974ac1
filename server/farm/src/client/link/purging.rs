//! Asking a farm for a purge, and what one would void.

use super::error::LinkError;
use super::state::Link;
use shadercache_model::Digest;
use shadercache_proto::{PurgeCount, PurgeQuestion, PurgeRule};
use std::time::Duration;
use tonic::Code;

/// Somewhat more than a replica spends on going through its store.
const COUNTING_TIME: Duration = Duration::from_secs(30);
/// A balancer's routes cannot be seen from here, so this many are tried for each replica.
const ROUTES_PER_REPLICA: u32 = 16;
const MAX_ROUTES: u32 = 4096;

impl Link {
    /// Returns once the purge holds on this machine too.
    pub async fn purge(&self, asked: PurgeRule) -> Result<(), LinkError> {
        let ends_now = asked.until_micros == 0;
        let call = async {
            let (mut client, request) = self.prepare(asked, None)?;
            Ok(client.purge(request).await?)
        };
        let rule = self.in_background(Duration::ZERO, call).await?.into_inner();
        // The replica that this link watches may take a moment to hear of the rule.
        let handshake = self.handshake();
        let mut welcome = handshake.welcome.clone();
        welcome.now_micros = if ends_now { rule.until_micros } else { handshake.farm_micros() };
        welcome.purges.push(rule);
        self.handshake.accept(welcome);
        Ok(())
    }

    /// The sum over the replicas that some route leads to.
    pub async fn count_purge(&self, rule: PurgeRule) -> Result<PurgeCount, LinkError> {
        let mut sum = PurgeCount::default();
        for route in 1..=MAX_ROUTES {
            let question = PurgeQuestion { rule: Some(rule.clone()), counted: sum.counted.clone() };
            let call = async {
                let route = Digest::of(&route.to_le_bytes());
                let (mut client, request) = self.prepare(question, Some(route))?;
                match client.count_purge(request).await {
                    Err(status) if status.code() == Code::Unimplemented => {
                        Ok(PurgeCount::default())
                    }
                    answer => Ok(answer?.into_inner()),
                }
            };
            let count = self.in_background(COUNTING_TIME, call).await?;
            sum.entries = sum.entries.saturating_add(count.entries);
            sum.may_be_fewer |= count.may_be_fewer;
            sum.may_be_more |= count.may_be_more;
            sum.counted.extend(count.counted);
            sum.replicas = sum.replicas.max(count.replicas);
            let is_whole = sum.counted.len() >= sum.replicas as usize;
            if is_whole || route / ROUTES_PER_REPLICA >= sum.replicas {
                break;
            }
        }
        Ok(sum)
    }
}
