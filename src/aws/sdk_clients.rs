//! The SDK client of each AWS service.

use std::sync::OnceLock;

use aws_config::SdkConfig;
use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_credential_types::provider::SharedCredentialsProvider;

use super::credentials::CredentialCache;
use super::interceptors::DateInterceptor;

macro_rules! define_sdk_clients {
    ($($getter:ident -> $sdk:ident,)*) => {
        /// Each client is built on first use. SDK retries are disabled, because they would bypass
        /// the rate limiter.
        pub struct SdkClients {
            config: SdkConfig,
            $($sdk: OnceLock<$sdk::Client>,)*
        }

        impl SdkClients {
            pub fn new(config: SdkConfig, credentials: CredentialCache) -> SdkClients {
                let config = build_shared_config(config, credentials);
                SdkClients { config, $($sdk: OnceLock::new(),)* }
            }

            $(pub fn $getter(&self) -> &$sdk::Client {
                self.$sdk.get_or_init(|| {
                    // Set for each client, because DynamoDB's client ignores the shared retry config.
                    let config = $sdk::config::Builder::from(&self.config).interceptor(DateInterceptor);
                    $sdk::Client::from_conf(config.retry_config(RetryConfig::disabled()).build())
                })
            })*
        }
    };
}

define_sdk_clients! {
    get_autoscaling -> aws_sdk_applicationautoscaling,
    get_cloudmap -> aws_sdk_servicediscovery,
    get_cloudtrail -> aws_sdk_cloudtrail,
    get_cloudwatch -> aws_sdk_cloudwatch,
    get_dynamodb -> aws_sdk_dynamodb,
    get_ec2 -> aws_sdk_ec2,
    get_ecr -> aws_sdk_ecr,
    get_ecs -> aws_sdk_ecs,
    get_elb -> aws_sdk_elasticloadbalancingv2,
    get_logs -> aws_sdk_cloudwatchlogs,
    get_quotas -> aws_sdk_servicequotas,
    get_sns -> aws_sdk_sns,
    get_sts -> aws_sdk_sts,
}

/// Disables the SDK's stream timeout and identity cache, which `AwsClient` and `credentials` replace.
fn build_shared_config(config: SdkConfig, credentials: CredentialCache) -> SdkConfig {
    config
        .into_builder()
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .identity_cache(IdentityCache::no_cache())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .build()
}
