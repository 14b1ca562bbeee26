//! Advances virtual time and applies the events that are due.

use std::time::Duration;

use super::state::{AccountState, SimulationEvent};
use crate::model::Time;
use crate::sim::services::cloud_map::complete_operation;
use crate::sim::services::ecs::lifecycle::transitions::apply_task_transition;
use crate::sim::services::ecs::managed_scaling::scale_out;
use crate::sim::services::ecs::run_task::expire_token;
use crate::sim::services::ecs::scheduler::pass::run_scheduler;
use crate::sim::services::elb::health::apply_target_transition;

/// Applies every event that is due by `time`. Does nothing if `time` is in the past.
pub fn advance_clock_to(account: &mut AccountState, time: Time) {
    while let Some((due_at, event)) = account.event_queue.pop_due(time) {
        account.now = account.now.max(due_at);
        match event {
            SimulationEvent::TaskTransition(id, transition) => {
                apply_task_transition(account, &id, transition)
            }
            SimulationEvent::TargetHealthTransition(group, target) => {
                apply_target_transition(account, &group, &target)
            }
            SimulationEvent::OperationCompleted(id) => complete_operation(account, &id),
            SimulationEvent::OperationExpired(id) => account.cloud_map.remove_operation(&id),
            SimulationEvent::TokenExpired(cluster, token) => expire_token(account, cluster, token),
            SimulationEvent::ScaleOutCompleted(cluster, provider) => {
                scale_out(account, &cluster, &provider)
            }
            SimulationEvent::SchedulerWakeup(key) => run_scheduler(account, &key),
        }
    }
    account.now = account.now.max(time);
}

pub fn advance_time(account: &mut AccountState, duration: Duration) {
    advance_clock_to(account, account.now + duration);
}
