//! The link's background work: following the farm's state, and telling it of hits and misses.

use super::error::LinkError;
use super::health::State;
use super::state::{BACKGROUND_TIME, Link};
use futures_util::future::join_all;
use shadercache_proto::{Empty, Welcome};
use std::time::{Duration, Instant};
use tokio::time::timeout;
use tonic::Streaming;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A farm that stayed up this long starts its next back-off from the beginning.
const STEADY: Duration = Duration::from_secs(60);
const TELLING_INTERVAL: Duration = Duration::from_secs(2);

impl Link {
    /// Keeps in touch with the farm for as long as it is polled.
    pub async fn run(&self) {
        tokio::join!(self.keep_watching(), self.keep_telling());
    }

    async fn keep_watching(&self) {
        if let Err(why) = &self.endpoint {
            return self.fail(why);
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let verdict = self.attempt().await.inspect_err(|why| self.fail(why));
            self.attempts.send_modify(|count| *count += 1);
            if let Ok(news) = verdict {
                self.follow(news).await;
                if began.elapsed() > STEADY {
                    pause = FIRST_PAUSE;
                }
                // One replica's going says nothing of the others, so builds go on asking.
                if !self.health.is_down() && began.elapsed() > FIRST_PAUSE {
                    continue;
                }
            }
            // Spread out, or a thousand agents would come back in step.
            let spread = pause.mul_f64(0.75 + fastrand::f64() / 2.0);
            drop(timeout(spread, self.retry.notified()).await);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(&self) -> Result<Streaming<Welcome>, LinkError> {
        let news = self.open_watch().await?;
        if self.health.set_up() {
            tracing::info!("the farm is up");
            self.outbox.hurry();
        }
        Ok(news)
    }

    async fn open_watch(&self) -> Result<Streaming<Welcome>, LinkError> {
        let open = async {
            let (mut client, request) = self.prepare(Empty {}, None)?;
            let mut news = client.watch(request).await?.into_inner();
            self.handshake.accept(news.message().await?.ok_or(LinkError::Silent)?);
            Ok(news)
        };
        let opened = timeout(BACKGROUND_TIME.max(self.health.timeout), open).await;
        opened.map_err(|_| LinkError::Silent)?
    }

    /// Returns when the stream ends, or when a failed call has marked the farm as down.
    async fn follow(&self, mut news: Streaming<Welcome>) {
        let mut state = self.health.state.subscribe();
        let reading = async {
            while let Ok(Some(welcome)) = news.message().await {
                self.handshake.accept(welcome);
            }
        };
        tokio::select! {
            () = reading => {}
            _ = state.wait_for(|state| *state != State::Up) => {}
        }
    }

    /// Makes sure that the handshake is fresh, even if the farm is not in use.
    pub async fn greet(&self) -> Result<(), LinkError> {
        match self.trouble() {
            None => Ok(()),
            Some(_) => self.open_watch().await.map(drop),
        }
    }

    async fn keep_telling(&self) {
        loop {
            tokio::time::sleep(TELLING_INTERVAL).await;
            self.tell().await;
        }
    }

    /// Figures that do not arrive are dropped: no build depends on them.
    pub async fn tell(&self) {
        let tell = async |(route, usage)| {
            if self.trouble().is_none()
                && let Ok((mut client, request)) = self.prepare(usage, route)
            {
                drop(timeout(BACKGROUND_TIME, client.tell(request)).await);
            }
        };
        join_all(self.untold.take().map(tell)).await;
    }
}
