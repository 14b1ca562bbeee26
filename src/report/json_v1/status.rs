//! The output of `status`.

use jiff::Timestamp;
use serde::Serialize;

use super::service::{SchedulerV1, ServiceKeyV1};
use crate::model::{Phase, ServiceStatus, TaskCounts, WaitReason};

#[derive(Serialize)]
pub struct StatusListV1<'a> {
    services: Vec<ServiceStatusV1<'a>>,
}

impl<'a> From<&'a [ServiceStatus]> for StatusListV1<'a> {
    fn from(statuses: &'a [ServiceStatus]) -> Self {
        Self { services: statuses.iter().map(Into::into).collect() }
    }
}

#[derive(Serialize)]
pub struct ServiceStatusV1<'a> {
    #[serde(flatten)]
    key: ServiceKeyV1<'a>,
    scheduler: SchedulerV1,
    generation: u64,
    revision: u32,
    phase: PhaseV1,
    replicas: u32,
    tasks: TaskCountsV1,
    #[serde(rename = "waiting")]
    wait_reason: Option<WaitReasonV1<'a>>,
}

impl<'a> From<&'a ServiceStatus> for ServiceStatusV1<'a> {
    fn from(status: &'a ServiceStatus) -> Self {
        Self {
            key: (&status.key).into(),
            scheduler: status.scheduler.into(),
            generation: status.generation,
            revision: status.revision,
            phase: status.phase.into(),
            replicas: status.replicas,
            tasks: status.tasks.into(),
            wait_reason: status.wait_reason.as_ref().map(Into::into),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PhaseV1 {
    Rolling,
    Paused,
    Serving,
    RollingBack,
    Stable,
    Healing,
    Failed,
    Deleting,
    Deleted,
}

impl From<Phase> for PhaseV1 {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Rolling => Self::Rolling,
            Phase::Paused => Self::Paused,
            Phase::Serving => Self::Serving,
            Phase::RollingBack => Self::RollingBack,
            Phase::Stable => Self::Stable,
            Phase::Healing => Self::Healing,
            Phase::Failed => Self::Failed,
            Phase::Deleting => Self::Deleting,
            Phase::Deleted => Self::Deleted,
        }
    }
}

#[derive(Serialize)]
pub struct TaskCountsV1 {
    #[serde(rename = "ready")]
    ready_count: u32,
    #[serde(rename = "starting")]
    starting_count: u32,
    #[serde(rename = "unhealthy")]
    unhealthy_count: u32,
    #[serde(rename = "old")]
    old_count: u32,
    #[serde(rename = "draining")]
    draining_count: u32,
}

impl From<TaskCounts> for TaskCountsV1 {
    fn from(
        TaskCounts { ready_count, starting_count, unhealthy_count, old_count, draining_count }: TaskCounts,
    ) -> Self {
        Self { ready_count, starting_count, unhealthy_count, old_count, draining_count }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", tag = "for")]
pub enum WaitReasonV1<'a> {
    #[serde(rename = "budget")]
    RateLimit {
        limit: &'a str,
        until: Timestamp,
    },
    Backoff {
        api: &'a str,
        error: &'a str,
    },
    Quota {
        limit: &'a str,
        scope: &'a str,
        #[serde(rename = "used")]
        used_units: u32,
        quota: u32,
    },
    Capacity {
        reason: &'a str,
    },
    CrashLoop {
        reason: &'a str,
        until: Timestamp,
    },
    Inventory,
    Owner {
        process: &'a str,
    },
    #[serde(rename = "nobody")]
    NoOwner,
    StateTable,
    UnrecordedTasks {
        tasks: u32,
    },
    Launches {
        tasks: u32,
    },
    Starting {
        tasks: u32,
    },
    HealthChecks {
        tasks: u32,
    },
    Registration {
        tasks: u32,
    },
    MinReady {
        tasks: u32,
        until: Timestamp,
    },
    Draining {
        tasks: u32,
        since: Timestamp,
        until: Timestamp,
    },
    Stopping {
        tasks: u32,
    },
    Dependency {
        service: ServiceKeyV1<'a>,
    },
    PreDeploy {
        name: &'a str,
    },
    Canary {
        weight: u32,
        until: Option<Timestamp>,
    },
    Paused,
    Bake {
        until: Timestamp,
    },
    Scheduler {
        event: Option<&'a str>,
    },
}

impl<'a> From<&'a WaitReason> for WaitReasonV1<'a> {
    fn from(wait_reason: &'a WaitReason) -> Self {
        match *wait_reason {
            WaitReason::RateLimit { limit, until } => {
                Self::RateLimit { limit: limit.get_name(), until: until.into() }
            }
            WaitReason::Backoff { api, ref error } => Self::Backoff { api: api.get_name(), error },
            WaitReason::Quota { limit, ref scope, used_units, quota } => {
                Self::Quota { limit: limit.get_name(), scope, used_units, quota }
            }
            WaitReason::Capacity { ref reason } => Self::Capacity { reason },
            WaitReason::CrashLoop { ref reason, until } => {
                Self::CrashLoop { reason, until: until.into() }
            }
            WaitReason::Inventory => Self::Inventory,
            WaitReason::Owner { ref process } => Self::Owner { process },
            WaitReason::NoOwner => Self::NoOwner,
            WaitReason::StateTable => Self::StateTable,
            WaitReason::UnrecordedTasks { tasks } => Self::UnrecordedTasks { tasks },
            WaitReason::Launches { tasks } => Self::Launches { tasks },
            WaitReason::Starting { tasks } => Self::Starting { tasks },
            WaitReason::HealthChecks { tasks } => Self::HealthChecks { tasks },
            WaitReason::Registration { tasks } => Self::Registration { tasks },
            WaitReason::MinReady { tasks, until } => Self::MinReady { tasks, until: until.into() },
            WaitReason::Draining { tasks, since, until } => {
                Self::Draining { tasks, since: since.into(), until: until.into() }
            }
            WaitReason::Stopping { tasks } => Self::Stopping { tasks },
            WaitReason::Dependency { ref service } => Self::Dependency { service: service.into() },
            WaitReason::PreDeploy { ref name } => Self::PreDeploy { name },
            WaitReason::Canary { weight, until } => {
                Self::Canary { weight, until: until.map(Into::into) }
            }
            WaitReason::Paused => Self::Paused,
            WaitReason::Bake { until } => Self::Bake { until: until.into() },
            WaitReason::Scheduler { ref event } => Self::Scheduler { event: event.as_deref() },
        }
    }
}
