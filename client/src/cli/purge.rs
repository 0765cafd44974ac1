//! `purge`.

use super::farm::plain;
use super::messages::counted;
use crate::Connection;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use shadercache_model::Digest;
use shadercache_proto::purge_rule::Target;
use shadercache_proto::uplink_client::UplinkClient;
use shadercache_proto::{PurgeCount, PurgeRequest, PurgeRule, micros};
use shadercache_settings::{Settings, parse_time};
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct PurgeOptions {
    /// The entries under this key, in 64 hexadecimal digits
    #[arg(long, required_unless_present = "producer", conflicts_with = "producer")]
    key: Option<Digest>,
    /// The entries that this token's name produced, on any host or on one
    #[arg(long, value_name = "NAME[@HOST]")]
    producer: Option<String>,
    /// Only those that the farm got since then: an age such as 2h, or in UTC 2030-06-01[T18:00:00Z]
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only those that the farm got until then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<SystemTime>,
    /// Say how many entries that is, and void nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn purge(settings: &Settings, options: PurgeOptions) -> Result<()> {
    let key = options.key.map(|key| Target::Key(Bytes::from_owner(key)));
    let rule = PurgeRule {
        target: key.or(options.producer.clone().map(Target::Producer)),
        since_micros: options.since.map_or(0, micros),
        until_micros: options.until.map_or(0, micros),
        ..PurgeRule::default()
    };
    let request =
        PurgeRequest { farm: settings.preferences.farm.clone().map(Into::into), rule: Some(rule) };
    let connection = Connection::open(settings).await?;
    let mut daemon = UplinkClient::new(connection.channel.clone());
    let count = daemon.count_purge(request.clone()).await.map(tonic::Response::into_inner);
    // Trouble with counting must not hold up a plain purge. But a farm that cannot count does not
    // know windows either, and would void more than was asked for.
    if options.dry_run || options.since.is_some() || options.until.is_some() {
        let count = count.clone().map_err(plain).context("cannot purge")?;
        ensure!(count.replicas > 0, "the farm is too old for --dry-run, --since and --until");
    }
    if !options.dry_run {
        daemon.purge(request).await.map_err(plain).context("cannot purge")?;
    }
    let verb = if options.dry_run { "Would void" } else { "Voided" };
    let (count, subject) = (count.unwrap_or_default(), subject(&options));
    if count.counted.is_empty() {
        return Ok(writeln!(
            io::stdout(),
            "{verb} the entries {subject}. The farm gave no count."
        )?);
    }
    Ok(writeln!(io::stdout(), "{verb} {} {subject}, {}.", entries(&count), replicas(&count))?)
}

fn subject(options: &PurgeOptions) -> String {
    let key = options.key.map(|key| format!("under {key}"));
    let producer = options.producer.as_ref().map(|name| format!("of {name}"));
    let [since, until] =
        [("since", options.since), ("until", options.until)].map(|(word, time)| {
            time.map(|time| format!("{word} {}", humantime::format_rfc3339_seconds(time)))
        });
    Vec::from_iter([key, producer, since, until].into_iter().flatten()).join(" ")
}

fn entries(count: &PurgeCount) -> String {
    let bound = match (count.may_be_fewer && count.entries > 0, count.may_be_more) {
        (false, false) => "",
        (true, false) => "up to ",
        (false, true) => "at least ",
        (true, true) => "about ",
    };
    format!("{bound}{}", counted(count.entries, "entry", "entries"))
}

fn replicas(count: &PurgeCount) -> String {
    let reached = count.counted.len() as u64;
    if reached < count.replicas.into() {
        return format!("counted on {reached} of {} replicas", count.replicas);
    }
    format!("counted on {}", counted(reached, "replica", "replicas"))
}

fn moment(text: &str) -> Result<SystemTime> {
    let by_age = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    // On the wire, the very start of 1970 means that there is no bound.
    let time = parse_time(text).or_else(by_age).filter(|&time| time > UNIX_EPOCH);
    time.context("expected an age such as 2h, a day such as 2030-06-01, or 2030-06-01T18:00:00Z")
}
