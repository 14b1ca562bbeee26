//! Verifies the caller's account and Region, and synchronizes the clock with AWS.

use std::time::Duration;

use crate::executor::Context;
use crate::model::api::GetCallerIdentity;
use crate::model::{ApiError, CallerIdentity, Diagnostic};

/// Retry timeout of GetCallerIdentity. It is short, so that an unreachable endpoint is reported
/// early.
const FIRST_CALL_RETRY_TIMEOUT: Duration = Duration::from_secs(10);

/// The error of a `Date` header sample grows with the round-trip time, so a slower call is
/// repeated.
const MAX_CLOCK_SAMPLE_LATENCY: Duration = Duration::from_secs(2);
const MAX_CLOCK_SAMPLES: u32 = 3;

/// Returns the caller's identity. Fails if the account or Region differs from the `Account`
/// manifest.
///
/// Also steps the clock to AWS's time, so it must not run concurrently with another call or timer.
pub async fn verify_identity(cx: &Context) -> Result<CallerIdentity, Diagnostic> {
    let account = cx.get_account();
    if let Some(region) = account.region.filter(|region| region != cx.get_region()) {
        let message = format!(
            "the Account manifest is for {region}, but the configured Region is {}",
            cx.get_region()
        );
        return Err(Diagnostic::from_invalid_input(message)
            .with_hint("remove --region, or change `spec.region`"));
    }
    let identity = get_identity_and_time(&cx.with_retry_timeout(FIRST_CALL_RETRY_TIMEOUT))
        .await
        .map_err(|error| match error.is_transient() {
            true => Diagnostic::from(error)
                .with_hint("check the network, any proxy, and AWS_ENDPOINT_URL"),
            false => error.into(),
        })?;
    match account.id.filter(|id| *id != identity.account) {
        Some(id) => Err(Diagnostic::from_invalid_input(format!(
            "the Account manifest is for account {id}, but these credentials are for {}",
            identity.account
        ))
        .with_hint("choose other credentials with --profile, or change `spec.id`")),
        None => Ok(identity),
    }
}

async fn get_identity_and_time(cx: &Context) -> Result<CallerIdentity, ApiError> {
    let mut attempt_count = 0;
    loop {
        let sent_at = cx.now();
        let identity = cx.send_with_retry(GetCallerIdentity).await?;
        attempt_count += 1;
        if cx.now() - sent_at <= MAX_CLOCK_SAMPLE_LATENCY || attempt_count == MAX_CLOCK_SAMPLES {
            cx.synchronize_clock();
            return Ok(identity);
        }
    }
}
