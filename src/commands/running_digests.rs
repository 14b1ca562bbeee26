//! Reads the image digests of running tasks, for revisions whose digests are not recorded.

use futures::future::try_join_all;
use itertools::Itertools;

use super::live_service::LiveService;
use crate::controller::Controller;
use crate::model::api::{DescribeTasks, ListTasks, TaskFilter};
use crate::model::{
    ApiError, ClusterName, Digests, RevisionId, ServiceKey, Task, TaskDefinitionSummary,
};

/// The tasks of one ECS deployment share their digests, so a small sample suffices to find a
/// running task.
const DEPLOYMENT_SAMPLE_SIZE: usize = 5;

/// Selects the tasks of one revision or one ECS deployment.
pub struct DigestQuery {
    started_by: String,
    group: Option<String>,
    summary: TaskDefinitionSummary,
}

impl DigestQuery {
    pub fn from_revision(
        key: &ServiceKey,
        id: &RevisionId,
        summary: &TaskDefinitionSummary,
    ) -> DigestQuery {
        let group = Some(key.format_task_group(id));
        DigestQuery { started_by: key.format_started_by(), group, summary: summary.clone() }
    }

    /// Selects the tasks of the primary deployment. Returns `None` if it has no running task.
    pub fn from_live_service(live_service: &LiveService) -> Option<DigestQuery> {
        let primary_deployment = live_service
            .service
            .get_primary_deployment()
            .filter(|primary_deployment| primary_deployment.running_count > 0)?;
        let summary = live_service.definition.summary.clone();
        Some(DigestQuery { started_by: primary_deployment.id.to_string(), group: None, summary })
    }

    fn is_match(&self, task: &Task) -> bool {
        task.started_by == self.started_by
            && self.group.as_ref().is_none_or(|group| task.group == *group)
    }
}

/// Returns the digests for each of `queries`, in order. An entry is empty if no task matches or IAM
/// denies the reads.
pub async fn read_running_digests(
    controller: &Controller,
    cluster: &ClusterName,
    queries: &[DigestQuery],
) -> Result<Vec<Digests>, ApiError> {
    let read_tasks = async {
        if controller.is_cluster_listing_cheaper(cluster, queries.len())
            && queries.iter().all(|query| query.group.is_none())
        {
            controller.refresh_cluster_tasks(cluster, controller.cx.now()).await?;
            return Ok(controller.list_untracked_tasks(cluster));
        }
        let samples = queries.iter().map(async |query| {
            let filter = TaskFilter::StartedBy(query.started_by.clone());
            let mut ids = controller
                .cx
                .send_with_retry(ListTasks { cluster: cluster.clone(), filter, page_token: None })
                .await?
                .items;
            ids.truncate(if query.group.is_none() {
                DEPLOYMENT_SAMPLE_SIZE
            } else {
                DescribeTasks::MAX_BATCH_SIZE
            });
            Ok::<_, ApiError>(ids)
        });
        let ids = try_join_all(samples).await?.concat();
        Ok(controller
            .describe_tasks(cluster, &ids)
            .await?
            .into_iter()
            .map(|(task, _)| task)
            .collect_vec())
    };
    let tasks = controller.skip_if_denied(read_tasks.await)?.unwrap_or_default();
    let tasks = tasks.iter().map(|task| &**task).into_group_map_by(|task| task.started_by.as_str());
    let get_digests = |query: &DigestQuery| {
        let started_tasks = tasks.get(query.started_by.as_str()).into_iter().flatten().copied();
        query.summary.get_pulled_digests(started_tasks.filter(|task| query.is_match(task)))
    };
    Ok(queries.iter().map(get_digests).collect())
}
