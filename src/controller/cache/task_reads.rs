//! Paginated ListTasks and batched DescribeTasks calls that discover tasks.

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::executor::Context;
use crate::model::api::{DescribeTasks, ListTasks, TaskFilter};
use crate::model::{ApiError, ClusterName, Task, TaskId, Time};
use crate::rate_limit::Priority;

/// A task, and the time at which the DescribeTasks call that returned it was requested.
pub type TaskObservation = (Arc<Task>, Time);

/// Raises `cx` above the priority of polling. Polling consumes all remaining tokens, so at equal
/// priority each discovery read would wait for a whole polling round.
pub fn with_discovery_priority(cx: &Context) -> Context {
    cx.with_priority(Priority::Rollout)
}

pub async fn describe_tasks(
    cx: &Context,
    cluster: &ClusterName,
    task_ids: &[TaskId],
) -> Result<Vec<TaskObservation>, ApiError> {
    let (cx, requested_at) = (with_discovery_priority(cx), cx.now());
    let requests = task_ids.chunks(DescribeTasks::MAX_BATCH_SIZE).map(|batch| {
        cx.send_with_retry(DescribeTasks { cluster: cluster.clone(), tasks: batch.to_vec() })
    });
    let tasks = try_join_all(requests).await?.into_iter().flatten();
    Ok(tasks.map(|task| (task, requested_at)).collect())
}

pub async fn list_tasks(
    cx: &Context,
    cluster: &ClusterName,
    filter: TaskFilter,
) -> Result<Vec<TaskId>, ApiError> {
    let request = ListTasks { cluster: cluster.clone(), filter, page_token: None };
    Ok(with_discovery_priority(cx).list_all_pages(request).await?.into_iter().unique().collect())
}
