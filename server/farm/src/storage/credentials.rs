//! The clouds' usual ways to credentials, followed with the caller's variables and not the daemon's.
//!
//! A machine's metadata service is not asked if the caller has brought a key.

use super::address::Address;
use reqsign_core::{
    Context, ProvideCredential, ProvideCredentialChain, SigningCredential, StaticEnv,
};
use std::fmt;

pub fn aws(address: &Address) -> ProvideCredentialChain<reqsign_aws_v4::Credential> {
    let mut ways = reqsign_aws_v4::DefaultCredentialProvider::builder();
    if is_on(address, "disable_config_load") {
        ways = ways.no_env().no_profile();
    } else if let Some(profile) = address.uri.option("profile") {
        ways = ways.with_profile(profile);
    }
    if is_on(address, "disable_ec2_metadata") || address.variable(&["AWS_ACCESS_KEY_ID"]).is_some()
    {
        ways = ways.no_imds();
    }
    as_caller(address, ways.build())
}

pub fn google(address: &Address) -> ProvideCredentialChain<reqsign_google::Credential> {
    // OpenDAL asks the metadata service itself, after these.
    as_caller(
        address,
        reqsign_google::DefaultCredentialProvider::builder().no_vm_metadata().build(),
    )
}

pub fn azure(address: &Address) -> ProvideCredentialChain<reqsign_azure_storage::Credential> {
    let mut ways = reqsign_azure_storage::DefaultCredentialProvider::builder();
    if address.variable(&["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN"]).is_some() {
        ways = ways.no_imds();
    }
    as_caller(address, ways.build())
}

fn is_on(address: &Address, option: &str) -> bool {
    matches!(address.uri.option(option), Some("true" | "on"))
}

fn as_caller<P>(address: &Address, provider: P) -> ProvideCredentialChain<P::Credential>
where
    P: ProvideCredential<Credential: SigningCredential>,
{
    let mut envs = address.variables.clone();
    envs.insert(
        "GOOGLE_SCOPE".into(),
        "https://www.googleapis.com/auth/devstorage.read_write".into(),
    );
    let variables = StaticEnv { home_dir: address.variable(&["HOME"]).map(Into::into), envs };
    ProvideCredentialChain::new().push(AsCaller { provider, variables })
}

struct AsCaller<P> {
    provider: P,
    variables: StaticEnv,
}

impl<P> fmt::Debug for AsCaller<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the caller's credentials")
    }
}

impl<P: ProvideCredential> ProvideCredential for AsCaller<P> {
    type Credential = P::Credential;

    async fn provide_credential(
        &self,
        context: &Context,
    ) -> reqsign_core::Result<Option<Self::Credential>> {
        self.provider.provide_credential(&context.clone().with_env(self.variables.clone())).await
    }
}
