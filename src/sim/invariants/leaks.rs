//! Finds the tasks, targets and Cloud Map instances that clients have leaked.

use crate::model::TargetHealth;
use crate::sim::ground_truth::queries::is_group_member;
use crate::sim::state::{AccountState, Invariant, Owner, SimTask, Violation};

/// Returns the resources that clients have leaked. Skips the tasks of a service with an unfinished
/// rollout, which may need any of them.
pub fn find_leaks(account: &AccountState) -> Vec<Violation> {
    let mut leaks = Vec::new();
    for (key, service_ground_truth) in &account.ground_truth {
        if service_ground_truth
            .record
            .as_ref()
            .is_some_and(|record| record.current_rollout.get_outcome().is_none())
        {
            continue;
        }
        let (release, replicas) = service_ground_truth.desired_release.clone().unwrap_or_default();
        let mut allowed_tasks = 0..replicas;
        // A failed rollout without a stable revision keeps its serving tasks.
        let has_no_desired_state = service_ground_truth
            .record
            .as_ref()
            .is_some_and(|record| record.get_desired_state().is_none());
        let is_retained = |task: &SimTask| has_no_desired_state && task.serving_since.is_some();
        let client_tasks = account.iter_alive_tasks(key).filter(|task| task.owner == Owner::Client);
        for task in client_tasks.filter(|task| !is_retained(task)) {
            let is_current =
                task.membership.as_ref().is_some_and(|membership| membership.release == release);
            if !is_current || allowed_tasks.next().is_none() {
                leaks.push(format!(
                    "{key}: task {} of {} is not desired",
                    task.view.id, task.view.group
                ));
            }
        }
    }
    let is_alive_client_task = |task: &SimTask| task.is_alive() && task.owner == Owner::Client;
    for (arn, group) in &account.load_balancing.target_groups {
        let is_member =
            |task: &SimTask| is_alive_client_task(task) && is_group_member(account, task, arn);
        for (target, registration) in &group.targets {
            let is_active = registration.owner == Owner::Client
                && registration.health != TargetHealth::Draining;
            if is_active && !account.find_task_at(target).is_some_and(is_member) {
                leaks.push(format!("target {target} of {} has no task", arn.get_name()));
            }
        }
    }
    for (arn, service) in &account.cloud_map.services {
        for (id, sim_instance) in &service.instances {
            let task = sim_instance.task.as_ref().and_then(|id| account.tasks.get(id));
            if sim_instance.owner == Owner::Client
                && sim_instance.operation.is_none()
                && !task.is_some_and(is_alive_client_task)
            {
                leaks.push(format!("instance {id} of {arn} has no task"));
            }
        }
    }
    leaks
        .into_iter()
        .map(|detail| Violation { timestamp: account.now, invariant: Invariant::Leak, detail })
        .collect()
}

pub fn format_violations_and_leaks(account: &AccountState) -> String {
    account
        .checker
        .violations
        .iter()
        .chain(&find_leaks(account))
        .map(|violation| format!("{violation}\n"))
        .collect()
}
