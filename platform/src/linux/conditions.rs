//! What a daemon keeps of the client that started it, because no process can shed it: its sandbox,
//! a low priority and hard limits. A later client compares these with its own.
#![allow(unsafe_code)]

use crate::folders::FileId;
use crate::unix::limits::resources;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

pub use crate::types::Comparison;

const MAX_LANDLOCK_LAYERS: u64 = 16;
const MAX_ANCESTORS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// More is better: the priority, and then the hard limits.
    resources: Vec<u64>,
    cpus: usize,
    /// Fewer are better: `no_new_privs`, seccomp filters and Landlock's layers.
    restrictions: [u64; 3],
    /// Absent without /proc.
    namespaces: Option<Namespaces>,
    /// Those of the ancestors that it could see.
    enclosing: Vec<Namespaces>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Namespaces {
    /// A process can look into one of these only from the same one or from outside it.
    nested: [Option<FileId>; 2],
    /// The mounts, the network and the root folder.
    others: [Option<FileId>; 3],
}

impl Conditions {
    /// Those of a daemon that is starting, encoded. Its client must still be waiting for it.
    pub fn of_daemon() -> Vec<u8> {
        let parent = |pid: &u64| Some(field(&status(&pid.to_string()), "PPid"));
        let first = field(&status("self"), "PPid");
        let ancestors = std::iter::successors(Some(first), parent).take_while(|&pid| pid > 0);
        let ancestors = ancestors.take(MAX_ANCESTORS);
        let mut enclosing =
            Vec::from_iter(ancestors.filter_map(|pid| Namespaces::of(&pid.to_string())));
        enclosing.dedup();
        let mut own = Self { enclosing, ..Self::own() };
        own.restrictions[2] = landlock_layers();
        postcard::to_stdvec(&own).unwrap_or_default()
    }

    /// Compares this process with a daemon. Conditions that cannot be read count as equal.
    pub fn compare_with(encoded: &[u8], daemon_pid: Option<u32>) -> Comparison {
        let Ok(daemon) = postcard::from_bytes::<Self>(encoded) else {
            return Comparison::default();
        };
        let mut own = Self::own();
        let place = own.place(&daemon, || Namespaces::of(&daemon_pid?.to_string()));
        // Counting the layers takes a thread, so it is done only where it can matter.
        if daemon.restrictions[2] > 0 || own.compare(&daemon, place).is_freer {
            own.restrictions[2] = landlock_layers();
        }
        own.compare(&daemon, place)
    }

    /// Without the ancestors and Landlock.
    fn own() -> Self {
        let mut resources = resources();
        if is_idle() {
            resources[0] = 0;
        }
        let status = status("thread-self");
        let filters = field(&status, "Seccomp_filters").max(field(&status, "Seccomp").min(1));
        Self {
            resources,
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            restrictions: [field(&status, "NoNewPrivs"), filters, 0],
            namespaces: Namespaces::of("self"),
            enclosing: Vec::new(),
        }
    }

    /// `Greater` if this process is outside the daemon's namespaces, and `Less` if it is inside or
    /// beside them. `look` gives the daemon's as this process sees them.
    fn place(&self, daemon: &Self, look: impl FnOnce() -> Option<Namespaces>) -> Ordering {
        if self.namespaces == daemon.namespaces {
            return Ordering::Equal;
        }
        let is_outside = self.namespaces.zip(look()).is_some_and(|(own, seen)| {
            daemon.namespaces.is_none_or(|told| {
                told == seen && (own.nested != seen.nested || daemon.enclosing.contains(&own))
            })
        });
        if is_outside { Ordering::Greater } else { Ordering::Less }
    }

    fn compare(&self, daemon: &Self, place: Ordering) -> Comparison {
        let resources = self.resources.iter().zip(&daemon.resources).map(|(own, its)| own.cmp(its));
        let restrictions = self.restrictions.iter().zip(&daemon.restrictions);
        let freedoms = restrictions.map(|(own, its)| its.cmp(own)).chain([place]);
        let all = Vec::from_iter(resources.clone().chain(freedoms));
        // Fewer CPUs do not count against a client, as its daemon would take back all that it may.
        let has_more_cpus = self.cpus > daemon.cpus;
        let is_better = has_more_cpus || all.contains(&Ordering::Greater);
        Comparison {
            is_freer: is_better && !all.contains(&Ordering::Less),
            has_more_resources: has_more_cpus || resources.into_iter().any(Ordering::is_gt),
        }
    }
}

impl Namespaces {
    fn of(process: &str) -> Option<Self> {
        let id = |name: &str| FileId::at(format!("/proc/{process}/{name}"));
        let mounts = id("ns/mnt")?;
        Some(Self {
            nested: ["ns/pid", "ns/user"].map(id),
            others: [Some(mounts), id("ns/net"), id("root")],
        })
    }
}

fn status(process: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/status")).unwrap_or_default()).into()
}

fn field(status: &str, name: &str) -> u64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.and_then(|value| value.trim().parse().ok()).unwrap_or(0)
}

/// Such a process comes after those of any priority.
fn is_idle() -> bool {
    // SAFETY: the call takes a number.
    (unsafe { libc::sched_getscheduler(0) } & !libc::SCHED_RESET_ON_FORK) == libc::SCHED_IDLE
}

/// The kernel does not tell how many there are, but it does refuse one too many. They are added to a
/// thread that then ends.
fn landlock_layers() -> u64 {
    const MAKE_BLOCK_DEVICE: u64 = 1 << 11;
    let count = || {
        rustix::thread::set_no_new_privs(true).ok()?;
        let handled = &MAKE_BLOCK_DEVICE as *const u64;
        // SAFETY: the kernel reads the eight bytes of `handled`, and returns a new descriptor.
        let rules = unsafe {
            let made = libc::syscall(libc::SYS_landlock_create_ruleset, handled, 8usize, 0);
            (made >= 0).then(|| OwnedFd::from_raw_fd(made as i32))?
        };
        // SAFETY: the call takes numbers.
        let add =
            || unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) };
        let added = (0..MAX_LANDLOCK_LAYERS).take_while(|_| add() == 0).count() as u64;
        Some(MAX_LANDLOCK_LAYERS - added)
    };
    let thread = std::thread::Builder::new().stack_size(64 << 10).spawn(count);
    thread.ok().and_then(|thread| thread.join().ok()?).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_kinds() -> Vec<Conditions> {
        let kind = |bits: u64| Conditions {
            resources: vec![bits & 1, bits & 2],
            cpus: bits as usize & 4,
            restrictions: [bits & 8, bits & 16, 0],
            ..Conditions::default()
        };
        (0..32).map(kind).collect()
    }

    #[test]
    fn no_order_of_clients_makes_daemons_take_turns_for_ever() {
        let kinds = all_kinds();
        let is_freer =
            |client: &Conditions, daemon| client.compare(daemon, Ordering::Equal).is_freer;
        let mut daemons = Vec::from_iter(&kinds);
        for _ in &kinds {
            let replaces_one = |client: &&Conditions| daemons.iter().any(|it| is_freer(client, it));
            daemons = kinds.iter().filter(replaces_one).collect();
        }
        assert_eq!(daemons, Vec::<&Conditions>::new());
    }

    #[test]
    fn a_client_inside_a_sandbox_replaces_no_daemon_but_keeps_its_resources() {
        let kinds = all_kinds();
        let expected = Comparison { is_freer: false, has_more_resources: true };
        assert_eq!(kinds[1].compare(&kinds[0], Ordering::Less), expected);
        assert!(kinds[1].compare(&kinds[0], Ordering::Equal).is_freer);
    }

    #[test]
    fn a_process_equals_itself() {
        let own = Conditions::compare_with(&Conditions::of_daemon(), Some(std::process::id()));
        assert_eq!(own, Comparison::default());
    }
}
