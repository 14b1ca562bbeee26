//! Schedules the service scheduler's next pass.

use crate::model::{ClusterName, ServiceKey, TaskId, Time};
use crate::sim::state::{AccountState, SimTask, SimulationEvent};

pub fn wake_scheduler(account: &mut AccountState, key: &ServiceKey) {
    let latest_wakeup = account.now + account.timings.scheduler_reaction.max;
    if account.services.get(key).is_some_and(|service| {
        service.wakes_at.is_none_or(|wakeup_time| wakeup_time > latest_wakeup)
    }) {
        let wakeup_time = account.sample_future_time(account.timings.scheduler_reaction);
        wake_scheduler_at(account, key, wakeup_time);
    }
}

pub fn wake_cluster_schedulers(account: &mut AccountState, cluster: &ClusterName) {
    let keys: Vec<ServiceKey> =
        account.services.keys().filter(|key| key.cluster == *cluster).cloned().collect();
    keys.iter().for_each(|key| wake_scheduler(account, key));
}

pub fn wake_scheduler_at(account: &mut AccountState, key: &ServiceKey, wakeup_time: Time) {
    let Some(service) = account.services.get_mut(key) else { return };
    if wakeup_time < service.wakes_at.unwrap_or(Time::NEVER) {
        service.wakes_at = Some(wakeup_time);
        account.event_queue.push(wakeup_time, SimulationEvent::SchedulerWakeup(key.clone()));
    }
}

pub fn wake_scheduler_for_task(account: &mut AccountState, id: &TaskId) {
    if let Some(key) = account.tasks.get(id).and_then(SimTask::get_ecs_service_key).cloned() {
        wake_scheduler(account, &key);
    }
}
