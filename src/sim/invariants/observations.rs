//! Tracks which tasks the delivered responses have shown to be serving.

use std::time::Duration;

use super::violations::get_observation_cutoff;
use crate::model::{Call, OperationStatus, Reply};
use crate::sim::ground_truth::queries::has_healthy_containers;
use crate::sim::state::{AccountState, Caller, Owner, ServingCondition, SimTask, is_healthy};

/// Maximum time between the delivery of a response and the first plan that uses it.
const PLANNING_DELAY: Duration = Duration::from_secs(1);

/// Records the serving conditions in `reply`, which has just been delivered to process
/// `process_id`.
pub fn observe_response(account: &mut AccountState, process_id: u32, call: &Call, reply: &Reply) {
    if !account.checker.is_enabled {
        return;
    }
    match (call, reply) {
        (_, Reply::DescribeTasks(views)) => {
            for view in views {
                let is_met = view.is_running() && has_healthy_containers(account, view);
                observe_condition(
                    account,
                    process_id,
                    &view.id,
                    &ServingCondition::Running,
                    is_met,
                );
            }
        }
        (Call::DescribeTargetHealth(request), Reply::DescribeTargetHealth(targets)) => {
            let condition = ServingCondition::TargetHealthy(request.group.clone());
            for (target, health) in targets {
                if let Some(id) = account.load_balancing.listening_tasks.get(target).cloned() {
                    observe_condition(account, process_id, &id, &condition, is_healthy(health));
                }
            }
        }
        (Call::ListInstances(request), Reply::ListInstances(page)) => {
            let condition = ServingCondition::InstanceListed(request.service_arn.clone());
            for instance in &page.items {
                observe_condition(account, process_id, &instance.id, &condition, true);
            }
        }
        (Call::GetOperation(request), Reply::GetOperation(OperationStatus::Succeeded)) => {
            if let Some((arn, id)) = account.cloud_map.find_registration(&request.operation) {
                let condition = ServingCondition::InstanceListed(arn);
                observe_condition(account, process_id, &id, &condition, true);
            }
        }
        _ => {}
    }
}

fn observe_condition(
    account: &mut AccountState,
    process_id: u32,
    task_id: &str,
    condition: &ServingCondition,
    is_met: bool,
) {
    let cutoff = get_observation_cutoff(account);
    let Some(task) = account.tasks.get(task_id) else { return };
    let (log, id) = (&mut account.checker.observation_log, &task.view.id);
    // Only a client's task that started serving after `cutoff` can be exempt from a check.
    let is_recent = task.serving_since.is_none_or(|since| since >= cutoff);
    if task.owner == Owner::Client && task.is_alive() && is_recent {
        log.record_condition(id, condition, is_met, process_id, account.now);
    } else {
        log.remove_task(id);
    }
}

/// Whether the sender of the current call had received responses that showed `task` to be serving,
/// early enough to plan the call from them.
pub fn has_caller_observed_serving(account: &AccountState, task: &SimTask) -> bool {
    let Some(membership) = &task.membership else { return false };
    let sources = &membership.traffic_sources;
    let targets = sources.target_groups.iter().cloned().map(ServingCondition::TargetHealthy);
    let instances =
        sources.cloud_map_services.iter().cloned().map(ServingCondition::InstanceListed);
    let conditions = targets.chain(instances).chain([ServingCondition::Running]);
    let Caller { process_id, sent_at } = account.checker.caller;
    let log = &account.checker.observation_log;
    log.get_confirmation_time(&task.view.id, conditions, process_id)
        .is_some_and(|confirmed_at| confirmed_at + PLANNING_DELAY < sent_at)
}
