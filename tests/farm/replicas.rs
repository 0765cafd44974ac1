//! Three replicas on SeaweedFS behind HAProxy, with TLS. Starting them is dear, so one test goes
//! through a farm's life.

use super::rig::stock::{Balancer, ObjectStore};
use super::rig::{Replica, Secrets, workstation};
use crate::support::processes::wait_until;

const SHADERS: usize = 16;

fn total(replicas: &[Replica], metric: &str) -> usize {
    replicas.iter().map(|replica| replica.metric(metric) as usize).sum()
}

#[test]
fn replicas_compile_each_shader_once_and_survive_the_loss_of_any_part() {
    let (secrets, mut store) = (Secrets::new(), ObjectStore::start());
    let mut replicas = [(); 3].map(|()| store.replica(&secrets));
    let balancer = Balancer::start(&secrets, &replicas);
    let machine = |url: &str, token: &str| secrets.trusted_by(workstation(url, token));
    let agent = || machine(&balancer.url, "compile-secret").compiling_remotely();
    let expected =
        workstation("", "").with_env("SHADERCACHE_DISABLE", "1").variants(0..SHADERS + 8);

    // Many want the same new shaders at once.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let agent = agent();
                assert_eq!(agent.variants(0..SHADERS), expected[..SHADERS]);
                assert_eq!(agent.counter("compiles"), 0, "{:#}", agent.stats());
            });
        }
    });
    assert_eq!(total(&replicas, "compiles_total"), SHADERS);
    assert!(replicas.iter().all(|replica| (replica.metric("compiles_total") as usize) < SHADERS));

    // A new replica with an empty disk serves it all, uploads included.
    let uploader = machine(&balancer.url, "write-secret");
    uploader.variant(SHADERS);
    uploader.succeed(&["flush"]);
    wait_until("all is in the object store", || total(&replicas, "object_store_backlog") == 0);
    let fresh = store.replica(&secrets);
    let reader = machine(&fresh.url, "read-secret");
    assert_eq!(reader.variants(0..SHADERS + 1), expected[..=SHADERS]);
    reader.assert_work([SHADERS as u64 + 1, 0, 0]);

    // A purge at one replica reaches the workstations of another.
    uploader.succeed(&["purge", "--producer", "ci"]);
    wait_until("the purge arrives", || {
        reader.variant(SHADERS);
        reader.counter("compiles") == 1
    });

    // A replica is killed in the middle of a build. The others have its results.
    let survivor = agent();
    assert_eq!(survivor.variants(0..2), expected[..2]);
    replicas[0].service.kill();
    assert_eq!(survivor.variants(0..SHADERS), expected[..SHADERS]);
    survivor.assert_work([SHADERS as u64 + 2, 0, 0]);

    // Without the object store, the replicas carry on with their own disks.
    store.service.kill();
    assert_eq!(survivor.variants(SHADERS..SHADERS + 8), expected[SHADERS..]);
    let last = agent();
    assert_eq!(last.variants(0..SHADERS + 8), expected);
    assert_eq!(last.counter("compiles") + survivor.counter("compiles"), 0);
    wait_until("the outage shows", || total(&replicas[1..], "object_store_up") == 0);
}
