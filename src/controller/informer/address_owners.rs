//! Determines which task now has the address of a stopped task whose target is still registered.

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::executor::Context;
use crate::inventory::{AddressOwner, TrafficSource};
use crate::model::api::DescribeServices;
use crate::model::{ClusterName, Diagnostic, Target, TargetGroupArn, Task};
use crate::planner::RegistrationStep;
use crate::rollout::ServiceRecord;
use crate::store::{SERVICES, decode_item};

/// Lists the cluster, and sets the `address_owner` of the registration of each of `lookups`.
pub async fn look_up_address_owners(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    lookups: &[RegistrationStep],
) -> Result<(), Diagnostic> {
    let cluster = &inventory.get_key().cluster;
    let cluster_tasks = cache.get_cluster_tasks(cluster);
    cluster_tasks.refresh_tasks(cx.now()).await?;
    let mut live_tasks = cluster_tasks.list_untracked_tasks();
    for service_inventory in cache.get_inventories().list_cluster_inventories(cluster) {
        let tracked_tasks = &service_inventory.get_tasks().tasks;
        live_tasks.extend(
            tracked_tasks.values().map(|tracked_task| tracked_task.task.get_description().clone()),
        );
    }
    live_tasks.retain(|task| task.stop.is_none());
    let find_owner = |lookup| find_address_owner(cx, cache, inventory, lookup, &live_tasks);
    let owners = try_join_all(lookups.iter().map(find_owner)).await?;
    let now = cx.now();
    for (lookup, owner) in lookups.iter().zip(owners) {
        inventory.update_registration(lookup, |registration| {
            let unassigned_owner = match registration.address_owner {
                Some((unassigned_owner @ AddressOwner::Unassigned { .. }, _)) => unassigned_owner,
                _ => AddressOwner::Unassigned { since: now },
            };
            registration.address_owner = Some((owner.unwrap_or(unassigned_owner), now));
        });
    }
    Ok(())
}

async fn find_address_owner(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    lookup: &RegistrationStep,
    live_tasks: &[Arc<Task>],
) -> Result<Option<AddressOwner>, Diagnostic> {
    let owner = inventory.get_tasks().tasks.get(&lookup.task).and_then(|stopped_task| {
        live_tasks.iter().find(|task| has_target_address(task, &lookup.target, &stopped_task.task))
    });
    let (Some(owner), TrafficSource::TargetGroup(group)) = (owner, &lookup.traffic_source) else {
        return Ok(None);
    };
    // A task of an unrecorded revision has no endpoints, so the target cannot be transferred to it.
    let is_transferable =
        (inventory.get_tasks().tasks.get(&owner.id)).is_some_and(|tracked_task| {
            inventory.get_record().find_revision(&tracked_task.revision).is_some()
        });
    let cluster = &inventory.get_key().cluster;
    Ok(match is_possible_group_member(cx, cache, cluster, owner, group).await? {
        // The inventory transfers the target once the owner's endpoints are resolved.
        true if is_transferable => None,
        true => Some(AddressOwner::GroupMember),
        false => Some(AddressOwner::UnrelatedTask),
    })
}

/// Whether the service of `task` uses `group`. True if that cannot be determined.
async fn is_possible_group_member(
    cx: &Context,
    cache: &AwsCache,
    cluster: &ClusterName,
    task: &Task,
    group: &TargetGroupArn,
) -> Result<bool, Diagnostic> {
    if let Some((name, revision_id)) = task.parse_ownership() {
        let record_item = SERVICES.get_item(cx, cluster, name).await?;
        let record =
            record_item.and_then(|record_item| decode_item::<ServiceRecord>(&record_item).ok());
        let revision = record.as_ref().and_then(|record| record.value.find_revision(&revision_id));
        return Ok(
            revision.is_none_or(|revision| revision.fields.list_target_groups().contains(group))
        );
    }
    let Some(name) = task.get_ecs_service_name() else { return Ok(!task.is_one_off()) };
    let request = DescribeServices { cluster: cluster.clone(), names: vec![name.into()] };
    let response = cx.send_with_retry(request).await;
    let services = cache.get_resource_cache().skip_if_denied(response)?.unwrap_or_default();
    // The ARN can appear under `loadBalancers`, an alternate target group, or a task set.
    let mut documents = services.iter().map(|service| serde_json::to_string(&service.document));
    Ok(services.is_empty()
        || documents.any(|json| json.is_ok_and(|json| json.contains(group.as_str()))))
}

/// Whether `task` has the address of `target`, which was registered for `stopped_task`.
fn has_target_address(task: &Task, target: &Target, stopped_task: &Task) -> bool {
    let mut bindings = task.containers.iter().flat_map(|container| &container.bindings);
    match &task.ip {
        Some(ip) => target.id == *ip,
        None => {
            target.is_instance_target()
                && task.container_instance == stopped_task.container_instance
                && bindings.any(|binding| binding.host_port == target.port)
        }
    }
}
