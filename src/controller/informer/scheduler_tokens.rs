//! Accounts for the rate-limit tokens that ECS's scheduler consumes to launch a deployment's tasks.

use crate::controller::cache::compute_launch_cost;
use crate::executor::Context;
use crate::inventory::Resources;
use crate::model::{Deployment, Limit};
use crate::planner::split_by_capacity;
use crate::rollout::ServiceRecord;

pub type LimitTokens = Vec<(Limit, u32)>;

#[derive(Default)]
pub struct SchedulerTokens {
    /// The deployment's launches that the rate limiter has been charged for.
    charged_launch_count: u32,
    /// The tokens that this process leaves in the buckets for ECS's next batch of launches.
    reserved_tokens: LimitTokens,
}

impl SchedulerTokens {
    pub fn set_charged_launch_count(&mut self, launch_count: u32) {
        self.charged_launch_count = launch_count;
    }

    /// Marks every launch of `deployment` as charged, and returns how many were not.
    pub fn take_uncharged_launches(&mut self, deployment: &Deployment) -> u32 {
        let launch_count = count_launches(deployment).saturating_sub(self.charged_launch_count);
        self.charged_launch_count += launch_count;
        launch_count
    }

    /// Releases the previous reservation in the rate limiter, and reserves `tokens`.
    pub fn replace_reservation(&mut self, cx: &Context, tokens: LimitTokens) {
        let previous_tokens = std::mem::replace(&mut self.reserved_tokens, tokens);
        let releases =
            previous_tokens.iter().map(|&(limit, token_count)| (limit, -f64::from(token_count)));
        let reservations =
            self.reserved_tokens.iter().map(|&(limit, token_count)| (limit, token_count.into()));
        for (limit, token_delta) in releases.chain(reservations) {
            cx.with_rate_limiter(|limiter| {
                limiter.reserve_scheduler_tokens(limit, token_delta, cx.now())
            });
        }
    }
}

pub fn count_launches(deployment: &Deployment) -> u32 {
    (deployment.running_count)
        .saturating_add(deployment.pending_count)
        .saturating_add(deployment.failed_task_count)
}

/// The tokens that ECS consumes to launch `task_count` tasks of the desired revision of `record`.
/// ECS does not call RunTask, so that operation's own limits are excluded.
pub fn compute_scheduler_tokens(
    record: &ServiceRecord,
    resources: &Resources,
    task_count: u32,
) -> LimitTokens {
    let Some(revision) = record.get_desired_revision() else { return Vec::new() };
    split_by_capacity(&revision.fields, resources.clusters.get(&record.key.cluster), task_count)
        .into_iter()
        .flat_map(|(capacity, capacity_task_count)| {
            compute_launch_cost(record, resources, &capacity, capacity_task_count).tokens
        })
        .filter(|(limit, _)| !matches!(limit, Limit::TaskWrite | Limit::FargateRunTask))
        .collect()
}
