//! The two schedulers, and the differences between them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scheduler {
    /// ecs-roll launches, registers and stops each task itself.
    Direct,
    /// An ECS service runs the tasks.
    Native,
}

/// The properties of a scheduler. Callers test these instead of matching on [`Scheduler`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedulerCapabilities {
    /// Rollouts advance, and failed tasks are replaced, only while an ecs-roll process runs.
    pub requires_controller: bool,
    /// ecs-roll registers and deregisters targets and Cloud Map instances.
    pub manages_registrations: bool,
    /// A rollout can be paused after it has started to replace tasks.
    pub can_pause_after_start: bool,
    /// `scale` resizes an unfinished rollout without starting a new generation.
    pub can_scale_in_place: bool,
    /// ecs-roll calls RunTask and StopTask for the service's tasks.
    pub launches_tasks: bool,
    /// The record is the only source of the replica count. No autoscaler or other tool changes it.
    pub owns_replica_count: bool,
    /// An ECS service resource exists, with its per-service metrics, quotas and scalable targets.
    pub has_ecs_service: bool,
}

impl Scheduler {
    pub const fn get_capabilities(self) -> SchedulerCapabilities {
        match self {
            Scheduler::Direct => SchedulerCapabilities {
                requires_controller: true,
                manages_registrations: true,
                can_pause_after_start: true,
                can_scale_in_place: true,
                launches_tasks: true,
                owns_replica_count: true,
                has_ecs_service: false,
            },
            Scheduler::Native => SchedulerCapabilities {
                requires_controller: false,
                manages_registrations: false,
                can_pause_after_start: false,
                can_scale_in_place: false,
                launches_tasks: false,
                owns_replica_count: false,
                has_ecs_service: true,
            },
        }
    }
}
