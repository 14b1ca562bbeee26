//! One task of a service, with its observation history.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::registration::Registration;
use super::task_summary::TaskSummary;
use crate::model::{
    Capacity, ContainerHealth, ContainerSummary, LaunchType, RevisionId, StopCause, Task,
    TaskDefinitionSummary, TaskId, TaskStatus, TaskStop, Time, timing,
};

/// One task of a service, with its observation history. Planning time grows with the size of this type.
#[derive(Clone, Debug)]
pub struct TrackedTask {
    pub task: TaskSummary,
    pub revision: RevisionId,
    pub launched_at: Time,
    /// When the last read that returned the task was sent. `None` until DescribeTasks has returned it.
    pub observed_at: Option<Time>,
    /// When the last read that returned a status before STOPPED was sent. The task still had its
    /// address at that time.
    pub address_confirmed_at: Time,
    /// When the last read that requested the task was sent, whether or not it returned the task.
    pub polled_at: Time,
    pub missing_since: Option<Time>,
    pub address_assignment: AddressAssignment,
    pub running_since: Option<Time>,
    pub passing_since: Option<Time>,
    pub unhealthy_since: Option<Time>,
    /// When the task had first passed its checks for `minReadySeconds`.
    pub available_since: Option<Time>,
    /// The task was RUNNING when first observed, so another process may have registered it.
    pub is_inherited: bool,
    /// A read sent before this time may predate the previous owner's last calls.
    pub reads_stale_until: Time,
    /// Whether `registrations` contains every registration that the revision specifies.
    pub has_resolved_endpoints: bool,
    pub registrations: SmallVec<Registration, 1>,
    pub stop_state: StopState,
    /// The earliest time for StopTask. Set when StopTask did not find the task, or while DNS caches may
    /// contain its address.
    pub stoppable_at: Time,
    pub readiness: Readiness,
}

/// Ordered from least to most available, which is also the scale-down order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    /// The task is stopping or STOPPED.
    Terminating,
    /// The task is deregistered, or being deregistered, from at least one traffic source.
    Draining,
    /// The task fails a health check after its grace period.
    Unhealthy,
    Starting,
    /// The task has passed every check for less than `minReadySeconds`.
    AwaitingMinReady,
    Ready,
}

/// The state of this process's StopTask call for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopState {
    NotRequested,
    InFlight,
    Unconfirmed,
    Accepted,
}

/// When a task received its IP address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressAssignment {
    /// No description has contained an address.
    Pending,
    /// The task was already RUNNING when first observed, so every subnet measurement includes it.
    BeforeFirstRead,
    /// The address was first observed at this time.
    At(Time),
}

impl AddressAssignment {
    /// Whether a subnet's available address count, read at `measured_at`, accounts for the address.
    pub fn is_measured(self, measured_at: Time) -> bool {
        match self {
            AddressAssignment::Pending => false,
            AddressAssignment::BeforeFirstRead => true,
            AddressAssignment::At(assigned_at) => assigned_at <= measured_at,
        }
    }
}

impl TrackedTask {
    /// Creates the entry for a `task` that RunTask returned.
    pub fn from_launch(task: Arc<Task>, revision: RevisionId, now: Time) -> TrackedTask {
        TrackedTask {
            task: task.into(),
            revision,
            launched_at: now,
            observed_at: None,
            address_confirmed_at: Time::EPOCH,
            polled_at: now,
            missing_since: None,
            address_assignment: AddressAssignment::Pending,
            running_since: None,
            passing_since: None,
            unhealthy_since: None,
            available_since: None,
            is_inherited: false,
            reads_stale_until: Time::EPOCH,
            has_resolved_endpoints: false,
            registrations: SmallVec::new(),
            stop_state: StopState::NotRequested,
            stoppable_at: Time::EPOCH,
            readiness: Readiness::Starting,
        }
    }

    /// Creates the entry for a `task` that was discovered through ListTasks.
    pub fn from_listing(task: Arc<Task>, revision: RevisionId, observed_at: Time) -> TrackedTask {
        let clamp_time = |time: Option<Time>| time.unwrap_or(observed_at).min(observed_at);
        let has_started = task.status >= TaskStatus::Running;
        TrackedTask {
            launched_at: clamp_time(task.created_at),
            observed_at: Some(observed_at),
            address_confirmed_at: if task.status == TaskStatus::Stopped {
                Time::EPOCH
            } else {
                observed_at
            },
            address_assignment: match task.ip {
                None => AddressAssignment::Pending,
                Some(_) if has_started => AddressAssignment::BeforeFirstRead,
                Some(_) => AddressAssignment::At(observed_at),
            },
            // The run time of a task that is already stopping is unknown, so `started_at` is ignored.
            running_since: has_started
                .then(|| clamp_time(task.started_at.filter(|_| task.stop.is_none()))),
            is_inherited: has_started,
            ..TrackedTask::from_launch(task, revision, observed_at)
        }
    }

    /// Creates the entry for a task that has not been described.
    pub fn from_id(id: TaskId, revision: RevisionId, now: Time) -> TrackedTask {
        let task = Task {
            id,
            version: 0,
            definition: "".into(),
            group: String::new(),
            started_by: String::new(),
            status: TaskStatus::Provisioning,
            stop: None,
            capacity: Capacity::LaunchType(LaunchType::Ec2),
            cpu_units: 0,
            zone: None,
            subnet: None,
            ip: None,
            container_instance: None,
            containers: Vec::new(),
            created_at: None,
            started_at: None,
        };
        TrackedTask::from_launch(Arc::new(task), revision, now)
    }

    /// Applies a description from a read sent at `requested_at`, unless the cached description is
    /// newer. Returns whether the description changed.
    pub fn observe_description(&mut self, task: &Arc<Task>, requested_at: Time, now: Time) -> bool {
        self.polled_at = self.polled_at.max(requested_at);
        if task.version < self.task.version || Some(requested_at) < self.observed_at {
            return false;
        }
        self.missing_since = None;
        if task.status != TaskStatus::Stopped {
            self.address_confirmed_at = requested_at;
        }
        let was_observed = self.observed_at.replace(requested_at).is_some();
        if was_observed && task == self.task.get_description() {
            return false;
        }
        self.task = task.clone().into();
        if task.ip.is_some() && self.address_assignment == AddressAssignment::Pending {
            self.address_assignment = AddressAssignment::At(now);
        }
        if task.status == TaskStatus::Running {
            self.running_since.get_or_insert(now);
        }
        true
    }

    /// Records that DescribeTasks reported the task as MISSING. Reads are eventually consistent, so the
    /// task is marked lost only after a timeout. Returns whether it is lost.
    pub fn observe_missing(&mut self, requested_at: Time) -> bool {
        self.polled_at = self.polled_at.max(requested_at);
        let timeout = match self.observed_at {
            Some(_) => timing::KNOWN_TASK_MISSING_TIMEOUT,
            None => timing::NEW_TASK_MISSING_TIMEOUT,
        };
        let is_lost = requested_at - *self.missing_since.get_or_insert(requested_at) >= timeout;
        if is_lost {
            self.mark_lost();
        }
        is_lost
    }

    /// Sets the status to STOPPED, for a task that ECS no longer describes.
    pub fn mark_lost(&mut self) {
        let mut task = Task::clone(&self.task);
        task.status = TaskStatus::Stopped;
        task.stop.get_or_insert(TaskStop {
            cause: StopCause::Interrupted,
            reason: "DescribeTasks reports the task as MISSING".into(),
        });
        self.task = Arc::new(task).into();
    }

    /// Whether the task is stopping or STOPPED, for any reason.
    pub fn is_terminating(&self) -> bool {
        self.task.has_stop()
            || self.task.status > TaskStatus::Running
            || self.stop_state == StopState::Accepted
    }

    /// Whether the task is RUNNING and every essential container with a health check is healthy. The
    /// task-level health status is not used, because it stays UNKNOWN if a sidecar has no health check.
    pub fn has_healthy_containers(&self, definition: &TaskDefinitionSummary) -> bool {
        self.task.is_running()
            && list_health_checked_containers(definition)
                .all(|container| self.get_container_health(container) == ContainerHealth::Healthy)
    }

    pub(super) fn get_container_health(&self, container: &ContainerSummary) -> ContainerHealth {
        (self.task.find_container(&container.name))
            .map_or(ContainerHealth::Unknown, |container| container.health)
    }

    /// For an `AwaitingMinReady` task, returns the time from which an observation makes it `Ready`.
    pub fn get_min_ready_end(&self, min_ready_duration: Duration) -> Option<Time> {
        Some(
            self.passing_since.filter(|_| self.readiness == Readiness::AwaitingMinReady)?
                + min_ready_duration,
        )
    }

    /// Returns the time of the oldest observation that `readiness` depends on.
    pub fn get_oldest_observation_time(&self) -> Time {
        (self.registrations.iter())
            .filter(|registration| registration.get_health().is_some())
            .map(|registration| registration.observed_at.max(registration.changed_at))
            .fold(self.observed_at.unwrap_or(self.launched_at), Time::min)
    }

    /// Whether the task or one of its registrations was last read before `reads_stale_until`.
    pub fn has_possibly_stale_reads(&self) -> bool {
        let observation_times = (self.registrations.iter())
            .filter(|registration| registration.get_last_action().is_some())
            .map(|registration| registration.observed_at.max(registration.changed_at));
        observation_times.fold(self.polled_at, Time::min) < self.reads_stale_until
    }

    /// Returns the latest time at which the task can have been deregistered from a traffic source that
    /// does not list it at `now`. Until `reads_stale_until`, a listing may omit an existing registration.
    pub fn get_latest_deregistration_time(&self, now: Time) -> Time {
        now.max(self.reads_stale_until)
    }

    /// Whether the task had its address within `MAX_OBSERVATION_AGE`, so no other task can have it yet.
    pub fn has_confirmed_address(&self, now: Time) -> bool {
        now - self.address_confirmed_at <= timing::MAX_OBSERVATION_AGE
    }

    /// Whether the observations are recent enough to scale down a task or to finish a rollout.
    pub fn is_fresh(&self, now: Time) -> bool {
        !self.has_possibly_stale_reads()
            && now - self.get_oldest_observation_time() <= timing::MAX_OBSERVATION_AGE
    }
}

/// Returns the essential containers that have a health check.
pub(super) fn list_health_checked_containers(
    definition: &TaskDefinitionSummary,
) -> impl Iterator<Item = &ContainerSummary> {
    definition
        .containers
        .iter()
        .filter(|container| container.is_essential && container.has_health_check)
}
