//! Describes container instances, to resolve the endpoints of `bridge` and `host` mode tasks.

use futures::future::try_join_all;
use itertools::Itertools;

use super::task_watch::TaskWatch;
use crate::controller::cache::{ReconcileUrgency, ResourceCache, ServiceInventory};
use crate::executor::Context;
use crate::model::api::{DescribeContainerInstances, DescribeInstances, MAX_EC2_FILTER_VALUES};
use crate::model::{ApiError, ContainerInstanceArn, timing};

/// Describes the container instances that `task_watch` lacks. If some are still missing afterwards,
/// requests another plan, which starts another attempt.
pub async fn poll_undescribed_instances(
    cx: &Context,
    resources: &ResourceCache,
    task_watch: &TaskWatch,
) {
    let (inventory, arns) = (task_watch.get_inventory(), task_watch.list_undescribed_instances());
    match describe_container_instances(cx, resources, inventory, &arns).await {
        Err(error) if error.is_rejection() => inventory.report_permanent_error(error),
        Ok(()) | Err(_) => inventory.request_reconcile(ReconcileUrgency::Debounced),
    }
    cx.sleep(timing::MIN_POLL_INTERVAL).await;
    if task_watch.has_undescribed_instances() {
        cx.sleep(timing::MIN_POLL_INTERVAL).await;
        inventory.request_reconcile(ReconcileUrgency::Debounced);
    }
}

/// Caches the container instances `arns`, with their IP addresses if the service uses Cloud Map.
pub async fn describe_container_instances(
    cx: &Context,
    resources: &ResourceCache,
    inventory: &ServiceInventory,
    arns: &[ContainerInstanceArn],
) -> Result<(), ApiError> {
    let has_cloud_map_services = (inventory.get_record().revisions.iter())
        .any(|revision| !revision.fields.get_service_registries().is_empty());
    let requests = arns.chunks(DescribeContainerInstances::MAX_BATCH_SIZE).map(|batch| {
        let cluster = inventory.get_key().cluster.clone();
        cx.send_with_retry(DescribeContainerInstances {
            cluster,
            container_instances: batch.to_vec(),
        })
    });
    let instances = try_join_all(requests).await?.concat();
    let instance_ids = (instances.iter())
        .filter(|_| has_cloud_map_services)
        .map(|instance| instance.instance_id.clone())
        .collect_vec();
    let requests = instance_ids
        .chunks(MAX_EC2_FILTER_VALUES)
        .map(|batch| cx.send_with_retry(DescribeInstances { ids: batch.to_vec() }));
    let addresses = try_join_all(requests).await?;
    resources.update_resources(|resources| {
        let instances_by_arn =
            instances.into_iter().map(|instance| (instance.arn.clone(), instance));
        resources.container_instances.extend(instances_by_arn);
        resources.instance_addresses.extend(addresses.into_iter().flatten());
    });
    Ok(())
}
