//! The phase, task counts and wait reason of a service.

use super::{ApiOperation, Limit, Scheduler, ServiceKey, Time};

/// The status of a service, shown by the progress bars, `status`, JSON output and the timelines.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceStatus {
    pub key: ServiceKey,
    pub scheduler: Scheduler,
    pub generation: u64,
    /// The number of the desired revision.
    pub revision: u32,
    pub phase: Phase,
    pub replicas: u32,
    pub tasks: TaskCounts,
    pub wait_reason: Option<WaitReason>,
}

impl ServiceStatus {
    pub fn is_steady_state(&self) -> bool {
        self.phase.is_steady_state() && self.wait_reason.is_none()
    }

    /// Whether the rollout is blocked until a user runs `promote`, `resume` or `abort`.
    pub fn is_waiting_for_user(&self) -> bool {
        matches!(
            self.wait_reason,
            Some(WaitReason::Paused | WaitReason::Canary { until: None, .. })
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    Rolling,
    Paused,
    /// Every task of the new revision is ready. Old tasks are draining, or the bake is in progress.
    Serving,
    RollingBack,
    /// The running tasks match the desired state exactly.
    Stable,
    /// No rollout is in progress, and some tasks need replacement or are being replaced.
    Healing,
    /// The first rollout failed, so there is no stable revision to restore.
    Failed,
    Deleting,
    Deleted,
}

impl Phase {
    pub fn is_steady_state(self) -> bool {
        matches!(self, Phase::Stable | Phase::Failed | Phase::Deleted)
    }
}

/// Each task for which no stop has been requested is counted in exactly one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskCounts {
    /// `ready_count`, `starting_count` and `unhealthy_count` count the tasks of the desired revision.
    pub ready_count: u32,
    pub starting_count: u32,
    pub unhealthy_count: u32,
    /// Tasks of other revisions that still receive traffic.
    pub old_count: u32,
    /// Tasks that no longer receive new traffic and are waiting to be stopped.
    pub draining_count: u32,
}

/// The main reason why a service has not reached its desired state.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    /// `limit` delays calls. `until` estimates when the last pending call will be sent.
    RateLimit {
        limit: Limit,
        until: Time,
    },
    /// AWS repeatedly throttles or fails calls to `api`.
    Backoff {
        api: ApiOperation,
        error: String,
    },
    /// The quota `limit` is exhausted. `scope` is the cluster, subnet or target group that it
    /// applies to, if any.
    Quota {
        limit: Limit,
        scope: String,
        used_units: u32,
        quota: u32,
    },
    /// AWS has no capacity for new tasks. `reason` is AWS's message.
    Capacity {
        reason: String,
    },
    /// New tasks keep failing, so they are launched one at a time.
    CrashLoop {
        reason: String,
        until: Time,
    },
    /// The initial read of the service's tasks has not finished.
    Inventory,
    /// `process` owns the service, or is about to claim it.
    Owner {
        process: String,
    },
    /// No process is reconciling the service. The next `apply` or a controller will claim it.
    NoOwner,
    /// The state table is unreachable, so all writes are suspended.
    StateTable,
    /// Tasks run a revision that the record lacks, so their registrations are unknown.
    UnrecordedTasks {
        tasks: u32,
    },
    /// RunTask calls have an unknown outcome.
    Launches {
        tasks: u32,
    },
    Starting {
        tasks: u32,
    },
    HealthChecks {
        tasks: u32,
    },
    /// Tasks are being registered with a target group or Cloud Map.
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
        service: ServiceKey,
    },
    PreDeploy {
        name: String,
    },
    /// A canary pause. If `until` is `None`, it lasts until `promote`.
    Canary {
        weight: u32,
        until: Option<Time>,
    },
    Paused,
    Bake {
        until: Time,
    },
    /// The ECS scheduler is deploying. `event` is its latest service event for this deployment.
    Scheduler {
        event: Option<String>,
    },
}

impl WaitReason {
    /// A low-cardinality label for metrics and timelines.
    pub fn get_label(&self) -> &'static str {
        match self {
            WaitReason::RateLimit { limit, .. } | WaitReason::Quota { limit, .. } => {
                limit.get_name()
            }
            WaitReason::Backoff { .. } => "backoff",
            WaitReason::Capacity { .. } => "capacity",
            WaitReason::CrashLoop { .. } => "crash-loop",
            WaitReason::Inventory => "inventory",
            WaitReason::Owner { .. } => "owner",
            WaitReason::NoOwner => "nobody",
            WaitReason::StateTable => "state-table",
            WaitReason::UnrecordedTasks { .. } => "unrecorded-tasks",
            WaitReason::Launches { .. } => "launches",
            WaitReason::Starting { .. } => "starting",
            WaitReason::HealthChecks { .. } => "health-checks",
            WaitReason::Registration { .. } => "registration",
            WaitReason::MinReady { .. } => "min-ready",
            WaitReason::Draining { .. } => "draining",
            WaitReason::Stopping { .. } => "stopping",
            WaitReason::Dependency { .. } => "dependency",
            WaitReason::PreDeploy { .. } => "pre-deploy",
            WaitReason::Canary { .. } => "canary",
            WaitReason::Paused => "paused",
            WaitReason::Bake { .. } => "bake",
            WaitReason::Scheduler { .. } => "scheduler",
        }
    }
}
