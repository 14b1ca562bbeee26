//! Resolves the Region, the endpoint and the credential provider.

use std::time::Duration;

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::{self, ProfileFileCredentialsProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use itertools::Itertools;

use super::credentials::CredentialCache;
use super::error_chain::format_error_chain;
use crate::manifest::check_region;
use crate::model::Diagnostic;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct AwsSettings {
    pub region: String,
    pub config: SdkConfig,
    pub credentials: CredentialCache,
}

impl AwsSettings {
    pub async fn load(
        region: Option<String>,
        profile: Option<String>,
    ) -> Result<AwsSettings, Diagnostic> {
        check_profile(profile.clone()).await?;
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).no_credentials();
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        if let Some(profile) = &profile {
            loader = loader.profile_name(profile);
        }
        let config = loader.load().await.into_builder().http_client(build_https_client()).build();
        let region = config.region().map(Region::to_string).unwrap_or_default();
        check_region(&region)?;
        let base_config = config.clone();
        let credentials =
            CredentialCache::new(move || load_credentials(base_config.clone(), profile.clone()));
        Ok(AwsSettings { region, config, credentials })
    }

    pub fn from_local_endpoint(endpoint: &str, region: &str) -> AwsSettings {
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .endpoint_url(endpoint)
            .http_client(Builder::new().build_http())
            .build();
        let credentials = CredentialCache::new(|| async {
            Ok(Credentials::new("test", "test", None, None, "dummy keys"))
        });
        AwsSettings { region: region.to_owned(), config, credentials }
    }
}

/// Builds one connection pool that the clients of all AWS services share.
fn build_https_client() -> SharedHttpClient {
    let settings = HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build();
    let connector = Connector::builder()
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .connector_settings(settings)
        .proxy_config(ProxyConfig::from_env())
        .build();
    let connector = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| connector.clone())
}

/// Rebuilds the provider chain on every load: a chain reads `~/.aws` only once, and other tools
/// rewrite those files.
async fn load_credentials(base_config: SdkConfig, profile: Option<String>) -> provider::Result {
    let config = ProviderConfig::without_region()
        .with_behavior_version(base_config.behavior_version())
        .with_region(base_config.region().cloned())
        .with_use_fips(base_config.use_fips())
        .with_use_dual_stack(base_config.use_dual_stack());
    let Some(profile) = profile else {
        let chain = DefaultCredentialsChain::builder().configure(config);
        return chain
            .region(base_config.region().cloned())
            .build()
            .await
            .provide_credentials()
            .await;
    };
    // The default chain would prefer access keys in the environment, which may be for another account.
    let profile_provider =
        ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
    CredentialsProviderChain::first_try("Profile", profile_provider.build())
        .or_else("Container", EcsCredentialsProvider::builder().configure(&config).build())
        .or_else("Instance", ImdsCredentialsProvider::builder().configure(&config).build())
        .provide_credentials()
        .await
}

/// Fails if the selected profile does not exist. The SDK would silently use the next provider.
async fn check_profile(profile_name: Option<String>) -> Result<(), Diagnostic> {
    let (files, environment, paths) = Default::default();
    let profiles = profile::load(&files, &environment, &paths, profile_name.map(Into::into)).await;
    let profiles = profiles.map_err(|error| {
        Diagnostic::from_invalid_input(format!(
            "cannot read the AWS configuration: {}",
            format_error_chain(&error)
        ))
    })?;
    let selected_profile_name = profiles.selected_profile();
    if matches!(selected_profile_name, "default" | "")
        || profiles.get_profile(selected_profile_name).is_some()
    {
        return Ok(());
    }
    let hint = match profiles.profiles().sorted().join(", ") {
        profile_names if profile_names.is_empty() => {
            "create the profile with `aws configure`".to_owned()
        }
        profile_names => format!("set --profile or AWS_PROFILE to one of: {profile_names}"),
    };
    Err(Diagnostic::from_invalid_input(format!(
        "AWS profile {selected_profile_name:?} does not exist"
    ))
    .with_hint(hint))
}
