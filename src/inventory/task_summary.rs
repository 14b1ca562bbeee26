//! A cache-friendly copy of a task's description.

use std::ops::Deref;
use std::sync::Arc;

use crate::model::{
    Capacity, Container, ContainerInstanceArn, SubnetId, Task, TaskId, TaskStatus, Zone,
};
use crate::rollout::Revision;

/// A task's latest description, with inline copies of the fields that the planner reads for every
/// task.
///
/// The planner iterates over the inventory several times. When the inventory exceeds the CPU cache,
/// one pointer dereference per task costs more than the rest of an iteration.
#[derive(Clone, Debug)]
pub struct TaskSummary {
    pub id: TaskId,
    pub status: TaskStatus,
    pub capacity: Capacity,
    pub cpu_units: u32,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
    pub container_instance: Option<ContainerInstanceArn>,
    has_stop: bool,
    is_running: bool,
    /// Whether a pulled image digest differs from the revision's. `None` until the revision has digests.
    has_other_digest: Option<bool>,
    description: Arc<Task>,
}

impl TaskSummary {
    pub fn get_description(&self) -> &Arc<Task> {
        &self.description
    }

    pub fn has_stop(&self) -> bool {
        self.has_stop
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    pub(super) fn compare_digests(&mut self, revision: &Revision) {
        let has_other_digest = |container: &Container| {
            let digests = container.digest.as_ref().zip(revision.digests.get(&container.name));
            digests.is_some_and(|(pulled_digest, recorded_digest)| pulled_digest != recorded_digest)
        };
        let compare_containers = || self.description.containers.iter().any(has_other_digest);
        self.has_other_digest = (!revision.digests.is_empty())
            .then(|| self.has_other_digest.unwrap_or_else(compare_containers));
    }

    /// Whether the task pulled a digest other than the one in `revision`, as of the last
    /// `assess_tasks`. This happens when an image tag is overwritten.
    pub fn has_other_digest(&self, revision: &Revision) -> bool {
        self.has_other_digest == Some(true)
            && revision.pinned_definition.as_ref() != Some(&self.definition)
    }
}

impl From<Arc<Task>> for TaskSummary {
    fn from(task: Arc<Task>) -> TaskSummary {
        TaskSummary {
            id: task.id.clone(),
            status: task.status,
            capacity: task.capacity.clone(),
            cpu_units: task.cpu_units,
            zone: task.zone.clone(),
            subnet: task.subnet.clone(),
            container_instance: task.container_instance.clone(),
            has_stop: task.stop.is_some(),
            is_running: task.is_running(),
            has_other_digest: None,
            description: task,
        }
    }
}

impl Deref for TaskSummary {
    type Target = Task;

    fn deref(&self) -> &Task {
        &self.description
    }
}
