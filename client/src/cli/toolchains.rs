//! How a compiler on this machine differs from the farm's.

use super::farm::Farm;
use crate::Connection;
use bytes::Bytes;
use shadercache_key::explain::{description_key, fingerprint};
use shadercache_key::runtime::is_system_runtime;
use shadercache_model::{Ingredient, file_name};
use shadercache_proto::uplink_client::UplinkClient;
use shadercache_proto::{FarmToolchain, ToolchainRequest};
use shadercache_settings::Settings;

/// Compares a compiler's keyed `parts` with those of the build that last filled the farm, or else
/// with the builds that the farm runs itself.
pub async fn difference(
    connection: &Connection,
    settings: &Settings,
    farm: Option<&Farm>,
    compiler: &str,
    parts: &[Ingredient],
) -> Option<String> {
    let key = Bytes::from_owner(description_key(compiler, parts)?);
    let request = ToolchainRequest { preferences: Some(settings.preferences.clone().into()), key };
    let found = UplinkClient::new(connection.channel.clone()).find_toolchain(request).await;
    let described = found.ok()?.into_inner();
    if described.parts.is_empty() {
        return compare(compiler, parts, farm?.toolchains());
    }
    compare(compiler, parts, &[described])
}

/// Names the parts that the nearest of the farm's builds lacks, if it lacks any.
fn compare(compiler: &str, parts: &[Ingredient], farms: &[FarmToolchain]) -> Option<String> {
    let lacking_in = |theirs: &FarmToolchain| -> Vec<&str> {
        let has = |part: &Ingredient| {
            let name = file_name(part.name.as_bytes());
            let mut namesakes = theirs.parts.iter().filter(|it| it.path == name);
            namesakes.any(|it| fingerprint(&it.digest) == part.content)
        };
        parts.iter().filter(|part| !has(part)).map(|part| part.name.as_str()).collect()
    };
    // A farm of release 0.1.0 names no parts.
    let builds = farms.iter().filter(|it| it.name == compiler && !it.parts.is_empty());
    let lacking = builds.map(lacking_in).min_by_key(Vec::len).filter(|it| !it.is_empty())?;
    let mut line = format!("this {compiler} differs from the farm's in {}", lacking.join(", "));
    if lacking.iter().all(|path| is_system_runtime(path.as_bytes())) {
        line += "; with system_runtime = \"ignored\" on both, they would share results";
    }
    Some(line)
}
