//! Target health checks and the transitions between health states.

use crate::model::api::DescribeTargetHealth;
use crate::model::{Limit, Target, TargetGroup, TargetGroupArn, TargetHealth, Time, seconds};
use crate::sim::ground_truth::serving::update_serving_state;
use crate::sim::response::ServiceResult;
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{AccountState, SimulationEvent, is_healthy};

pub fn set_target_health(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    target: &Target,
    health: TargetHealth,
) {
    let Some(group) = account.load_balancing.target_groups.get_mut(arn) else { return };
    let Some(registration) = group.targets.get_mut(target) else { return };
    group.healthy_count = group.healthy_count + u32::from(is_healthy(&health))
        - u32::from(is_healthy(&registration.health));
    let previous_health = std::mem::replace(&mut registration.health, health);
    if registration.changed_at < account.now {
        (registration.previous_health, registration.changed_at) =
            (Some(previous_health), account.now);
    }
    registration.next_transition_at = None;
    reschedule_target_check(account, arn, target);
    if let Some(id) = account.load_balancing.listening_tasks.get(target).cloned() {
        update_serving_state(account, &id);
    }
}

pub fn schedule_target_transition(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    target: &Target,
    due_at: Option<Time>,
) {
    if let Some(registration) = account.load_balancing.get_target_mut(arn, target) {
        registration.next_transition_at = due_at;
    }
    if let Some(due_at) = due_at {
        account
            .event_queue
            .push(due_at, SimulationEvent::TargetHealthTransition(arn.clone(), target.clone()));
    }
}

/// Reschedules the health checks of `endpoints` after their listening task or its health has
/// changed.
pub fn reschedule_endpoint_checks(account: &mut AccountState, endpoints: &[Target]) {
    for target in endpoints {
        for arn in account.load_balancing.groups_by_target.get(target).cloned().unwrap_or_default()
        {
            reschedule_target_check(account, &arn, target);
        }
    }
}

fn is_target_passing_checks(account: &AccountState, target: &Target) -> bool {
    let task =
        account.load_balancing.listening_tasks.get(target).and_then(|id| account.tasks.get(id));
    task.is_some_and(|task| !task.is_unhealthy)
}

/// Schedules the next health transition of `target`, assuming that nothing else changes.
fn reschedule_target_check(account: &mut AccountState, arn: &TargetGroupArn, target: &Target) {
    let Some(group) = account.load_balancing.target_groups.get(arn) else { return };
    let Some(registration) = group.targets.get(target) else { return };
    let TargetGroup { check_interval_seconds, healthy_threshold, unhealthy_threshold, .. } =
        group.view;
    let check_count = match (&registration.health, is_target_passing_checks(account, target)) {
        // A new target's first check is immediate, and an ALB needs only one to pass.
        (TargetHealth::Initial, true) if !group.has_network_load_balancer() => Some(0),
        (TargetHealth::Initial, true) => Some(healthy_threshold.saturating_sub(1)),
        (TargetHealth::Initial, false) => Some(unhealthy_threshold.saturating_sub(1)),
        (TargetHealth::Healthy, false) => Some(unhealthy_threshold),
        (TargetHealth::Unhealthy(_), true) => Some(healthy_threshold),
        (TargetHealth::Draining, _) => return,
        _ => None,
    };
    let checks_start_at = registration.first_check_at.max(account.now);
    let due_at = check_count.map(|check_count| {
        checks_start_at + seconds(check_interval_seconds.saturating_mul(check_count))
    });
    schedule_target_transition(account, arn, target, due_at);
}

pub fn apply_target_transition(account: &mut AccountState, arn: &TargetGroupArn, target: &Target) {
    let (is_passing, now) = (is_target_passing_checks(account, target), account.now);
    let is_listening = account.load_balancing.listening_tasks.contains_key(target);
    let registration = account.load_balancing.get_target_mut(arn, target);
    let Some(registration) =
        registration.filter(|registration| registration.next_transition_at == Some(now))
    else {
        return;
    };
    let health = match (&registration.health, is_passing, is_listening) {
        (TargetHealth::Draining, ..) => return remove_drained_target(account, arn, target),
        (_, true, _) => TargetHealth::Healthy,
        (_, false, true) => TargetHealth::Unhealthy(
            "Target.ResponseCodeMismatch: Health checks failed with these codes: [503]".into(),
        ),
        (_, false, false) => TargetHealth::Unhealthy("Target.Timeout: Request timed out".into()),
    };
    set_target_health(account, arn, target, health);
}

/// Removes a draining `target` from group `arn`.
pub fn remove_drained_target(account: &mut AccountState, arn: &TargetGroupArn, target: &Target) {
    let removed_target = account
        .load_balancing
        .target_groups
        .get_mut(arn)
        .and_then(|group| group.targets.remove(target));
    let Some(removed_target) = removed_target else { return };
    account.load_balancing.adjust_target_count(arn, &removed_target.zone, -1);
    if let Some(groups) = account.load_balancing.groups_by_target.get_mut(target) {
        groups.remove(arn);
        if groups.is_empty() {
            account.load_balancing.groups_by_target.remove(target);
        }
    }
}

impl HandleRequest for DescribeTargetHealth {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount];

    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.load_balancing.describe_target_health(&self.group, as_of)
    }
}
