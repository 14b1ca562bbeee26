//! Sends calls with the timeouts of the operation table, and refreshes rejected credentials.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::credentials::CredentialCache;
use super::error::{SendError, SendResult};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use super::settings::AwsSettings;
use crate::model::api::dispatch_call;
use crate::model::{ApiError, ApiErrorKind, Call, Diagnostic, Reply};

/// A client for one account and Region. Clones share the connection pool and the credentials.
#[derive(Clone)]
pub struct AwsClient {
    region: Arc<str>,
    credentials: CredentialCache,
    clients: Arc<SdkClients>,
}

impl AwsClient {
    /// Uses the SDK's default provider chain where `region` or `profile` is `None`. Credentials are
    /// loaded by the first call.
    ///
    /// `profile` is the value of `--profile`. As in the AWS CLI, it takes precedence over access keys
    /// in the environment, and `AWS_PROFILE` does not.
    pub async fn connect(
        region: Option<String>,
        profile: Option<String>,
    ) -> Result<AwsClient, Diagnostic> {
        AwsSettings::load(region, profile).await.map(AwsClient::new)
    }

    /// Creates a client for a mock server, such as moto, at the plain HTTP `endpoint`. It uses dummy
    /// credentials and ignores environment variables.
    pub fn from_local_endpoint(endpoint: &str, region: &str) -> AwsClient {
        AwsClient::new(AwsSettings::from_local_endpoint(endpoint, region))
    }

    fn new(AwsSettings { region, config, credentials }: AwsSettings) -> AwsClient {
        let clients = Arc::new(SdkClients::new(config, credentials.clone()));
        AwsClient { region: region.into(), credentials, clients }
    }

    pub fn get_region(&self) -> &str {
        &self.region
    }

    /// Sends `call`. The only retry is one after a `Credentials` error, with reloaded credentials.
    pub async fn send_call(&self, call: Call) -> Result<Reply, ApiError> {
        let operation = call.get_operation();
        let result = if operation.is_write() {
            // A write's timeout includes loading credentials, or the write could be sent after its
            // lease has expired. The load continues in the background, for the next attempt.
            run_with_timeout(operation.get_spec().timeout, self.send_with_credentials(&call)).await
        } else {
            self.send_with_credentials(&call).await
        };
        result.map_err(|error| {
            let sensitive_fields = dispatch_call!(&call, |request| request.get_sensitive_fields());
            error.into_api_error(operation, sensitive_fields)
        })
    }

    async fn send_with_credentials(&self, call: &Call) -> SendResult<Reply> {
        let operation = call.get_operation();
        let send_attempt = || {
            let response_future =
                dispatch_call!(call, |request| box_request(request, &self.clients));
            run_with_timeout(operation.get_spec().timeout, response_future)
        };
        let credentials = self.credentials.get_credentials().await?;
        match send_attempt().await {
            Err(error) if error.get_kind(operation) == ApiErrorKind::Credentials => {
                self.credentials.invalidate_credentials(&credentials);
                self.credentials.get_credentials().await?;
                send_attempt().await
            }
            result => result,
        }
    }
}

/// The SDK's futures are large. Creating each in this function keeps them out of the stack frame of
/// the `match` over all operations.
fn box_request<'a, R: SendRequest>(
    request: &'a R,
    clients: &'a SdkClients,
) -> BoxFuture<'a, SendResult<Reply>> {
    request.send_request(clients).map_ok(R::into_reply).boxed()
}

async fn run_with_timeout(
    timeout: Duration,
    response_future: impl Future<Output = SendResult<Reply>>,
) -> SendResult<Reply> {
    tokio::time::timeout(timeout, response_future).await.unwrap_or_else(|_| {
        Err(SendError::from_unknown_outcome(format!("no response within {} s", timeout.as_secs())))
    })
}
