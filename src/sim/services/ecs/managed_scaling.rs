//! Managed scaling, which adds container instances for the tasks that wait in PROVISIONING.

use super::container_instances::create_container_instance;
use super::placement::{PlacementRequest, select_instance_placement};
use crate::model::{ClusterName, Limit, ProviderName, TaskId};
use crate::sim::limits::is_over_quota;
use crate::sim::services::ecs::lifecycle::provision::apply_placement;
use crate::sim::state::{AccountState, CapacityProvider, PlacementOptions, SimulationEvent};

fn get_provider_mut<'a>(
    account: &'a mut AccountState,
    cluster: &ClusterName,
    name: &ProviderName,
) -> Option<&'a mut CapacityProvider> {
    account.cluster_capacity.get_mut(cluster)?.providers.get_mut(name)
}

pub fn enqueue_waiting_task(
    account: &mut AccountState,
    cluster: &ClusterName,
    name: &ProviderName,
    task: TaskId,
    placement_options: PlacementOptions,
) {
    let ready_at = account.sample_future_time(account.timings.scale_out);
    let Some(provider) = get_provider_mut(account, cluster, name) else { return };
    provider.waiting_tasks.push((task, placement_options));
    if !std::mem::replace(&mut provider.is_scaling, true) {
        account
            .event_queue
            .push(ready_at, SimulationEvent::ScaleOutCompleted(cluster.clone(), name.clone()));
    }
}

/// Adds the minimum number of container instances that the waiting tasks need.
pub fn scale_out(account: &mut AccountState, cluster: &ClusterName, name: &ProviderName) {
    let Some(provider) = get_provider_mut(account, cluster, name) else { return };
    provider.is_scaling = false;
    let (instance_type, max_instances) =
        (provider.instance_type.clone(), provider.max_instances as usize);
    let mut is_exhausted = false;
    for (id, placement_options) in std::mem::take(&mut provider.waiting_tasks) {
        // One new instance in each zone is enough if this instance type can run the task at all.
        let mut attempts = if is_exhausted { 0..0 } else { 0..3 };
        while !try_place_waiting_task(account, &id, &placement_options) {
            let cluster_instance_count = account.iter_container_instances(cluster).count() as u32;
            let provider_instances = account
                .iter_container_instances(cluster)
                .filter(|instance| instance.provider.as_ref() == Some(name));
            let provider_instance_count = provider_instances.count();
            if attempts.next().is_none()
                || provider_instance_count >= max_instances
                || is_over_quota(
                    account,
                    Limit::ContainerInstancesPerCluster,
                    cluster_instance_count + 1,
                )
            {
                is_exhausted = true;
                enqueue_waiting_task(account, cluster, name, id, placement_options);
                break;
            }
            create_container_instance(account, cluster, &instance_type, Some(name.clone()));
        }
    }
}

/// Places the waiting tasks in order, after a stopped task has released its resources.
pub fn place_waiting_tasks(account: &mut AccountState, cluster: &ClusterName, name: &ProviderName) {
    while let Some((id, placement_options)) = get_provider_mut(account, cluster, name)
        .and_then(|provider| provider.waiting_tasks.first().cloned())
        && try_place_waiting_task(account, &id, &placement_options)
        && let Some(provider) = get_provider_mut(account, cluster, name)
    {
        provider.waiting_tasks.remove(0);
    }
}

/// Returns whether task `id` has stopped waiting: it was placed, or it has a stop request.
fn try_place_waiting_task(
    account: &mut AccountState,
    id: &TaskId,
    options: &PlacementOptions,
) -> bool {
    let Some(task) = account.tasks.get(id).filter(|task| task.is_alive()) else { return true };
    let (view, cluster) = (task.view.clone(), &task.cluster.clone());
    let launch_spec = &account.task_definitions.get_launch_spec(&view.definition);
    let request = PlacementRequest {
        cluster,
        capacity: &view.capacity,
        group: &view.group,
        launch_spec,
        options,
    };
    select_instance_placement(account, &request)
        .map(|placement| apply_placement(account, id, placement))
        .is_ok()
}
