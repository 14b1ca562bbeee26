//! The status of a service, in a heartbeat.

use serde::{Deserialize, Serialize};

use super::service::{SchedulerV1, ServiceKeyV1};
use crate::model::{ApiOperation, Limit, Phase, ServiceStatus, TaskCounts, Time, WaitReason};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServiceStatusV1 {
    #[serde(flatten)]
    key: ServiceKeyV1,
    scheduler: SchedulerV1,
    generation: u64,
    revision: u32,
    phase: PhaseV1,
    replicas: u32,
    tasks: TaskCountsV1,
    #[serde(rename = "waiting")]
    wait_reason: Option<WaitReasonV1>,
}

impl From<ServiceStatus> for ServiceStatusV1 {
    fn from(status: ServiceStatus) -> Self {
        Self {
            key: status.key.into(),
            scheduler: status.scheduler.into(),
            generation: status.generation,
            revision: status.revision,
            phase: status.phase.into(),
            replicas: status.replicas,
            tasks: status.tasks.into(),
            wait_reason: status.wait_reason.map(Into::into),
        }
    }
}

impl From<ServiceStatusV1> for ServiceStatus {
    fn from(dto: ServiceStatusV1) -> Self {
        Self {
            key: dto.key.into(),
            scheduler: dto.scheduler.into(),
            generation: dto.generation,
            revision: dto.revision,
            phase: dto.phase.into(),
            replicas: dto.replicas,
            tasks: dto.tasks.into(),
            wait_reason: dto.wait_reason.map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum PhaseV1 {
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

impl From<PhaseV1> for Phase {
    fn from(dto: PhaseV1) -> Self {
        match dto {
            PhaseV1::Rolling => Self::Rolling,
            PhaseV1::Paused => Self::Paused,
            PhaseV1::Serving => Self::Serving,
            PhaseV1::RollingBack => Self::RollingBack,
            PhaseV1::Stable => Self::Stable,
            PhaseV1::Healing => Self::Healing,
            PhaseV1::Failed => Self::Failed,
            PhaseV1::Deleting => Self::Deleting,
            PhaseV1::Deleted => Self::Deleted,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskCountsV1 {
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
    fn from(counts: TaskCounts) -> Self {
        Self {
            ready_count: counts.ready_count,
            starting_count: counts.starting_count,
            unhealthy_count: counts.unhealthy_count,
            old_count: counts.old_count,
            draining_count: counts.draining_count,
        }
    }
}

impl From<TaskCountsV1> for TaskCounts {
    fn from(dto: TaskCountsV1) -> Self {
        Self {
            ready_count: dto.ready_count,
            starting_count: dto.starting_count,
            unhealthy_count: dto.unhealthy_count,
            old_count: dto.old_count,
            draining_count: dto.draining_count,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "for")]
enum WaitReasonV1 {
    #[serde(rename = "budget")]
    RateLimit {
        limit: Limit,
        until: Time,
    },
    Backoff {
        api: ApiOperation,
        error: String,
    },
    Quota {
        limit: Limit,
        scope: String,
        #[serde(rename = "used")]
        used_units: u32,
        quota: u32,
    },
    Capacity {
        reason: String,
    },
    CrashLoop {
        reason: String,
        until: Time,
    },
    Inventory,
    Owner {
        process: String,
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
        until: Time,
    },
    Draining {
        tasks: u32,
        since: Time,
        until: Time,
    },
    Stopping {
        tasks: u32,
    },
    Dependency {
        service: ServiceKeyV1,
    },
    PreDeploy {
        name: String,
    },
    Canary {
        weight: u32,
        until: Option<Time>,
    },
    Paused,
    Bake {
        until: Time,
    },
    Scheduler {
        event: Option<String>,
    },
}

impl From<WaitReason> for WaitReasonV1 {
    fn from(reason: WaitReason) -> Self {
        match reason {
            WaitReason::RateLimit { limit, until } => Self::RateLimit { limit, until },
            WaitReason::Backoff { api, error } => Self::Backoff { api, error },
            WaitReason::Quota { limit, scope, used_units, quota } => {
                Self::Quota { limit, scope, used_units, quota }
            }
            WaitReason::Capacity { reason } => Self::Capacity { reason },
            WaitReason::CrashLoop { reason, until } => Self::CrashLoop { reason, until },
            WaitReason::Inventory => Self::Inventory,
            WaitReason::Owner { process } => Self::Owner { process },
            WaitReason::NoOwner => Self::NoOwner,
            WaitReason::StateTable => Self::StateTable,
            WaitReason::UnrecordedTasks { tasks } => Self::UnrecordedTasks { tasks },
            WaitReason::Launches { tasks } => Self::Launches { tasks },
            WaitReason::Starting { tasks } => Self::Starting { tasks },
            WaitReason::HealthChecks { tasks } => Self::HealthChecks { tasks },
            WaitReason::Registration { tasks } => Self::Registration { tasks },
            WaitReason::MinReady { tasks, until } => Self::MinReady { tasks, until },
            WaitReason::Draining { tasks, since, until } => Self::Draining { tasks, since, until },
            WaitReason::Stopping { tasks } => Self::Stopping { tasks },
            WaitReason::Dependency { service } => Self::Dependency { service: service.into() },
            WaitReason::PreDeploy { name } => Self::PreDeploy { name },
            WaitReason::Canary { weight, until } => Self::Canary { weight, until },
            WaitReason::Paused => Self::Paused,
            WaitReason::Bake { until } => Self::Bake { until },
            WaitReason::Scheduler { event } => Self::Scheduler { event },
        }
    }
}

impl From<WaitReasonV1> for WaitReason {
    fn from(dto: WaitReasonV1) -> Self {
        match dto {
            WaitReasonV1::RateLimit { limit, until } => Self::RateLimit { limit, until },
            WaitReasonV1::Backoff { api, error } => Self::Backoff { api, error },
            WaitReasonV1::Quota { limit, scope, used_units, quota } => {
                Self::Quota { limit, scope, used_units, quota }
            }
            WaitReasonV1::Capacity { reason } => Self::Capacity { reason },
            WaitReasonV1::CrashLoop { reason, until } => Self::CrashLoop { reason, until },
            WaitReasonV1::Inventory => Self::Inventory,
            WaitReasonV1::Owner { process } => Self::Owner { process },
            WaitReasonV1::NoOwner => Self::NoOwner,
            WaitReasonV1::StateTable => Self::StateTable,
            WaitReasonV1::UnrecordedTasks { tasks } => Self::UnrecordedTasks { tasks },
            WaitReasonV1::Launches { tasks } => Self::Launches { tasks },
            WaitReasonV1::Starting { tasks } => Self::Starting { tasks },
            WaitReasonV1::HealthChecks { tasks } => Self::HealthChecks { tasks },
            WaitReasonV1::Registration { tasks } => Self::Registration { tasks },
            WaitReasonV1::MinReady { tasks, until } => Self::MinReady { tasks, until },
            WaitReasonV1::Draining { tasks, since, until } => {
                Self::Draining { tasks, since, until }
            }
            WaitReasonV1::Stopping { tasks } => Self::Stopping { tasks },
            WaitReasonV1::Dependency { service } => Self::Dependency { service: service.into() },
            WaitReasonV1::PreDeploy { name } => Self::PreDeploy { name },
            WaitReasonV1::Canary { weight, until } => Self::Canary { weight, until },
            WaitReasonV1::Paused => Self::Paused,
            WaitReasonV1::Bake { until } => Self::Bake { until },
            WaitReasonV1::Scheduler { event } => Self::Scheduler { event },
        }
    }
}
