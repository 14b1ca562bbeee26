//! Determines whether Application Auto Scaling controls the desired count of a `native` service.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;

use crate::executor::Context;
use crate::model::api::DescribeScalableTargets;
use crate::model::{ApiError, ApiErrorKind, ApiOperation, Diagnostic, RolloutOutcome, ServiceKey};
use crate::rollout::ServiceRecord;

/// Most deployments can proceed without the response, so an unreachable endpoint must not stall
/// them.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The services that have a scalable target, or the error of DescribeScalableTargets.
pub type ScalableTargets = Result<BTreeSet<ServiceKey>, ApiError>;

pub async fn read_scalable_targets(cx: &Context, services: &[ServiceKey]) -> ScalableTargets {
    let listings = services.chunks(DescribeScalableTargets::MAX_BATCH_SIZE).map(|services| {
        cx.list_all_pages(DescribeScalableTargets { services: services.to_vec(), page_token: None })
    });
    let build_timeout_error = || {
        Err(ApiError::new(
            ApiErrorKind::Unavailable,
            ApiOperation::DescribeScalableTargets,
            format!("no response within {} s", READ_TIMEOUT.as_secs()),
        ))
    };
    let targets = cx
        .run_with_deadline(cx.now() + READ_TIMEOUT, try_join_all(listings))
        .await
        .unwrap_or_else(build_timeout_error)?;
    Ok(targets.into_iter().flatten().collect())
}

/// Rejects a scale-down from `live_count` to `replicas` if an autoscaler may have set `live_count`.
/// `error` is the reason that the scalable targets are unknown.
pub fn check_scale_down(
    key: &ServiceKey,
    record: Option<&ServiceRecord>,
    (live_count, replicas): (u32, u32),
    error: &ApiError,
) -> Result<(), Diagnostic> {
    if replicas >= live_count || record.is_some_and(|record| has_applied_count(record, live_count))
    {
        return Ok(());
    }
    Err(Diagnostic::from_invalid_input(format!(
        "{key} runs {live_count} tasks, which is not the last applied `replicas`, so an autoscaler \
         may control the desired count; refusing to lower it to {replicas}, because {error}"
    ))
    .with_hint(format!(
        "allow {}, or remove `replicas` from the manifest, or run `ecs-roll scale {key} \
         {replicas}`",
        error.api.get_iam_action()
    )))
}

/// Whether `replica_count` equals the `replicas` of the last successful generation that set
/// `replicas`, or of any later generation.
fn has_applied_count(record: &ServiceRecord, replica_count: u32) -> bool {
    let history_requests =
        record.history.iter().rev().map(|entry| (entry.replicas, Some(&entry.outcome)));
    let requests =
        [(record.current_rollout.desired_state.replicas, record.current_rollout.get_outcome())]
            .into_iter()
            .chain(history_requests);
    let mut requested_counts =
        requests.filter_map(|(replicas, outcome)| Some((replicas?, outcome)));
    let last_applied_count = requested_counts.find(|(replicas, outcome)| {
        *replicas == replica_count || *outcome == Some(&RolloutOutcome::Succeeded)
    });
    last_applied_count.is_some_and(|(replicas, _)| replicas == replica_count)
}
