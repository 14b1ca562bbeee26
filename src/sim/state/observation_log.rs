//! The serving conditions that delivered responses have reported to each client process.

use rustc_hash::FxHashMap;

use crate::model::{RegistryArn, TargetGroupArn, TaskId, Time};

/// The sender of a call.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    /// 0 for a call that is made on the account directly, outside a simulated process.
    pub process_id: u32,
    pub sent_at: Time,
}

/// One of the conditions that must all hold for a task to serve.
#[derive(Clone, PartialEq, Eq)]
pub enum ServingCondition {
    /// The task is RUNNING and passes its container health checks.
    Running,
    TargetHealthy(TargetGroupArn),
    InstanceListed(RegistryArn),
}

/// An unbroken series of responses to one process that reported `condition` as met.
#[derive(Clone)]
struct Observation {
    process_id: u32,
    condition: ServingCondition,
    first_delivered_at: Time,
}

#[derive(Clone, Default)]
pub struct ObservationLog {
    /// Never iterated, so the hash order cannot affect a run.
    observations_by_task: FxHashMap<TaskId, Vec<Observation>>,
}

impl ObservationLog {
    /// Records that a response to process `process_id` at `now` reported `condition` as `is_met`.
    pub fn record_condition(
        &mut self,
        task_id: &TaskId,
        condition: &ServingCondition,
        is_met: bool,
        process_id: u32,
        now: Time,
    ) {
        let observations = self.observations_by_task.entry(task_id.clone()).or_default();
        let previous_observation = observations
            .iter()
            .position(|observation| {
                observation.process_id == process_id && observation.condition == *condition
            })
            .map(|index| observations.swap_remove(index));
        if is_met {
            observations.push(Observation {
                process_id,
                condition: condition.clone(),
                first_delivered_at: previous_observation
                    .map_or(now, |previous_observation| previous_observation.first_delivered_at),
            });
        }
    }

    pub fn remove_task(&mut self, task_id: &TaskId) {
        self.observations_by_task.remove(task_id);
    }

    /// Returns the time from which process `process_id` has had evidence of all `conditions`.
    pub fn get_confirmation_time(
        &self,
        task_id: &TaskId,
        mut conditions: impl Iterator<Item = ServingCondition>,
        process_id: u32,
    ) -> Option<Time> {
        let observations = self.observations_by_task.get(task_id)?;
        conditions.try_fold(Time::EPOCH, |confirmed_at, condition| {
            let observation = observations.iter().find(|observation| {
                observation.process_id == process_id && observation.condition == condition
            })?;
            Some(confirmed_at.max(observation.first_delivered_at))
        })
    }
}
