//! `status`: reads the phase, task counts and wait reason of each service.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use super::identity::verify_identity;
use super::lookup::{ServiceSelection, find_services};
use crate::controller::{Controller, Role};
use crate::executor::Context;
use crate::model::{Diagnostic, Event, Phase, ServiceStatus, WaitReason};

/// Minimum interval between two polls of `--watch`. The interval grows with the duration of a poll,
/// to limit API usage in a large account.
const MIN_WATCH_INTERVAL: Duration = Duration::from_secs(2);

pub async fn get_statuses(
    cx: &Context,
    selection: &ServiceSelection,
) -> Result<Vec<ServiceStatus>, Diagnostic> {
    let controller = Controller::new(cx, verify_identity(cx).await?, Role::Command);
    read_statuses(&controller, selection).await
}

/// Emits each status whenever it changes, until the process is interrupted.
pub async fn watch_statuses(cx: &Context, selection: &ServiceSelection) -> Result<(), Diagnostic> {
    let poll_statuses = async {
        let controller = Controller::new(cx, verify_identity(cx).await?, Role::Command);
        let mut emitted_statuses = BTreeMap::new();
        loop {
            let started_at = cx.now();
            match read_statuses(&controller, selection).await {
                Ok(statuses) => {
                    let changed_statuses = statuses.into_iter().filter(|status| {
                        emitted_statuses.insert(status.key.clone(), status.clone()).as_ref()
                            != Some(status)
                    });
                    changed_statuses.for_each(|status| cx.emit_event(Event::StatusChanged(status)));
                }
                Err(diagnostic) if diagnostic.is_transient() => cx.emit_warning(None, diagnostic),
                Err(diagnostic) => return Err(diagnostic),
            }
            cx.sleep(MIN_WATCH_INTERVAL.max((cx.now() - started_at) * 3)).await;
        }
    };
    cx.run_until_interrupted(poll_statuses).await.unwrap_or(Ok(()))
}

async fn read_statuses(
    controller: &Rc<Controller>,
    selection: &ServiceSelection,
) -> Result<Vec<ServiceStatus>, Diagnostic> {
    let records = find_services(&controller.cx, selection).await?;
    let clusters = records.iter().map(|record| &record.value.key.cluster).unique();
    try_join_all(clusters.map(|cluster| controller.refresh_peers(cluster))).await?;
    let statuses = controller.inspect_services(&records).await?.into_iter().map(|inspection| {
        let mut status = inspection.status;
        let is_unowned = controller.get_service_status(&status.key).is_none()
            && !controller.has_recent_controller_heartbeat(&status.key.cluster);
        let requires_owner =
            !matches!(status.phase, Phase::Stable | Phase::Failed | Phase::Deleted | Phase::Paused)
                && !matches!(
                    status.wait_reason,
                    Some(
                        WaitReason::Canary { until: None, .. }
                            | WaitReason::Scheduler { .. }
                            | WaitReason::UnrecordedTasks { .. }
                    )
                );
        if is_unowned && requires_owner {
            status.wait_reason = Some(WaitReason::NoOwner);
        }
        status
    });
    Ok(statuses.collect())
}
