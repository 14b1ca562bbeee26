//! Finds the running and recently stopped tasks of a service.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::commands::live_state::LiveState;
use crate::executor::Context;
use crate::model::api::{DescribeTasks, ListTasks, TaskFilter};
use crate::model::{ApiError, DefinitionArn, RolloutOutcome, Task, TaskId};
use crate::rollout::{Revision, RolloutState, ServiceRecord};

pub struct TaskFinder<'a> {
    record: &'a ServiceRecord,
    revision_filter: Option<&'a Revision>,
    /// The tasks already described, including those of other services, so that each is described
    /// once.
    described_task_ids: BTreeSet<TaskId>,
}

impl<'a> TaskFinder<'a> {
    pub fn new(record: &'a ServiceRecord, revision_filter: Option<&'a Revision>) -> TaskFinder<'a> {
        TaskFinder { record, revision_filter, described_task_ids: BTreeSet::new() }
    }

    /// Lists the tasks named in the record's rollout failures, which ECS may no longer list.
    pub fn list_failed_tasks(&self) -> Vec<(TaskId, DefinitionArn)> {
        let current_rollout = &self.record.current_rollout;
        let current_failure = match &current_rollout.state {
            RolloutState::RollingBack(failure) => Some(failure),
            _ => current_rollout.get_outcome().and_then(RolloutOutcome::get_failure),
        };
        (self.record.history.iter().map(|entry| (&entry.revision, entry.outcome.get_failure())))
            .chain([(&current_rollout.desired_state.revision, current_failure)])
            .filter(|(revision, _)| {
                self.revision_filter
                    .is_none_or(|selected_revision| selected_revision.id == **revision)
            })
            .filter_map(|(_, failure)| failure?.failed_container.clone())
            .map(|failed_container| (failed_container.task, failed_container.definition))
            .collect()
    }

    /// Lists the running and stopped tasks, including one-off tasks, that no earlier call has
    /// returned.
    pub async fn list_new_tasks(
        &mut self,
        cx: &Context,
    ) -> Result<Vec<(TaskId, DefinitionArn)>, ApiError> {
        let cluster = &self.record.key.cluster;
        let list_tasks = |filter| {
            cx.list_all_pages(ListTasks { cluster: cluster.clone(), filter, page_token: None })
        };
        let listed_ids =
            try_join_all(self.build_task_filters(cx).await?.into_iter().map(list_tasks)).await?;
        let new_ids =
            listed_ids.into_iter().flatten().filter(|id| !self.described_task_ids.contains(id));
        let new_ids = new_ids.unique().collect_vec();
        let describe_batch = |ids: &[TaskId]| {
            cx.send_with_retry(DescribeTasks { cluster: cluster.clone(), tasks: ids.into() })
        };
        let tasks = try_join_all(new_ids.chunks(DescribeTasks::MAX_BATCH_SIZE).map(describe_batch))
            .await?
            .concat();
        self.described_task_ids.extend(tasks.iter().map(|task| task.id.clone()));
        let selected_tasks = tasks.iter().filter(|task| self.is_selected(task));
        Ok(selected_tasks.map(|task| (task.id.clone(), task.definition.clone())).collect())
    }

    async fn build_task_filters(&self, cx: &Context) -> Result<Vec<TaskFilter>, ApiError> {
        let key = &self.record.key;
        let mut filters = vec![TaskFilter::StartedBy(key.format_one_off_started_by())];
        filters.extend(LiveState::build_task_filters(cx, self.record).await?);
        let revisions =
            self.revision_filter.map_or(&self.record.revisions[..], std::slice::from_ref);
        let families =
            revisions.iter().map(|revision| revision.definition_summary.family.clone()).unique();
        filters.extend(families.map(TaskFilter::StoppedInFamily));
        Ok(filters)
    }

    /// Whether `task` belongs to the service and to `revision_filter`. Services can share a family,
    /// so a listing may return the tasks of another service.
    fn is_selected(&self, task: &Task) -> bool {
        let key = &self.record.key;
        if let Some((name, revision)) = task.parse_ownership() {
            return name == key.name.as_str()
                && self
                    .revision_filter
                    .is_none_or(|selected_revision| selected_revision.id == revision);
        }
        let is_service_task = task.started_by == key.format_one_off_started_by()
            || (self.record.scheduler.get_capabilities().has_ecs_service
                && task.group.strip_prefix("service:") == Some(&key.name));
        let is_running_revision =
            |selected_revision: &Revision| selected_revision.has_definition(&task.definition);
        is_service_task && self.revision_filter.is_none_or(is_running_revision)
    }
}
