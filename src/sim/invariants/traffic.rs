//! Checks that a client stops only its own tasks, and only after their traffic has ended.

use super::task_counts::get_widest_bounds;
use super::violations::record_violation;
use crate::model::{TaskId, seconds};
use crate::sim::ground_truth::queries::is_group_member;
use crate::sim::state::{AccountState, Invariant, Owner, SimTask};

pub fn check_stop(account: &mut AccountState, id: &TaskId) {
    let Some(task) = account.tasks.get(id) else { return };
    let task_description = format!("task {id} of {}", task.view.group);
    if task.owner != Owner::Client {
        record_violation(account, Invariant::Ownership, format!("{task_description} was stopped"));
    } else if let Some(reason) =
        describe_remaining_traffic(account, task).filter(|_| task.view.is_running())
    {
        record_violation(
            account,
            Invariant::Traffic,
            format!("{task_description} was stopped {reason}"),
        );
    }
}

fn describe_remaining_traffic(account: &AccountState, task: &SimTask) -> Option<String> {
    for target in &task.endpoints {
        if let Some(group) =
            account.load_balancing.iter_groups_with_target(target).find(|candidate_group| {
                candidate_group.is_routing_to(target)
                    && is_group_member(account, task, &candidate_group.view.arn)
            })
        {
            return Some(format!(
                "while target group {} routed traffic to target {target}",
                group.view.arn.get_name()
            ));
        }
    }
    let traffic = &task.traffic;
    let bounds = task
        .membership
        .as_ref()
        .and_then(|membership| get_widest_bounds(account, &membership.service));
    let declared_lag_end =
        traffic.deregistered_at + seconds(bounds.map_or(u32::MAX, |bounds| bounds.max_lag_seconds));
    let required_delays = [
        (traffic.drained_at, "target draining ended"),
        (traffic.lag_ends_at.min(declared_lag_end), "the load balancer stopped sending traffic"),
        (traffic.dns_expires_at, "the DNS record's TTL expired"),
    ];
    match required_delays.into_iter().find(|(ends_at, _)| account.now < *ends_at) {
        Some((ends_at, condition)) => {
            Some(format!("{:.1?} before {condition}", ends_at - account.now))
        }
        None => (traffic.instance_count > 0).then(|| {
            format!("while {} Cloud Map instances had the task's address", traffic.instance_count)
        }),
    }
}
