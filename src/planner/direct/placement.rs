//! Lists the subnets and zones in which one capacity can launch tasks.

use itertools::Itertools;

use crate::inventory::Placement;
use crate::model::{Capacity, ServiceFields, Zone};
use crate::planner::input::PlanningInput;

/// If a subnet has fewer available addresses than this, ecs-roll selects the subnet instead of ECS.
const MIN_FREE_ADDRESSES: u32 = 16;

/// A placement and its zone. `zone` is `None` if ECS selects the subnet or the subnet is not cached.
#[derive(Clone, Debug)]
pub struct PlacementCandidate {
    pub placement: Placement,
    pub zone: Option<Zone>,
}

/// Fargate's zone spread is best effort, so each Fargate call names one subnet. On container instances
/// ECS selects the subnet, because only ECS knows the free resources, unless a subnet is nearly full or
/// in backoff.
pub fn list_placement_candidates(
    input: &PlanningInput,
    fields: &ServiceFields,
    capacity: &Capacity,
) -> Vec<PlacementCandidate> {
    let PlanningInput { resources, inventory, record, .. } = input;
    let mut candidates = (fields.get_subnets().iter().unique())
        .map(|subnet_id| PlacementCandidate {
            placement: Placement { capacity: capacity.clone(), subnet: Some(subnet_id.clone()) },
            zone: resources.subnets.get(subnet_id).map(|subnet| subnet.zone.clone()),
        })
        .collect_vec();
    let is_constrained = |PlacementCandidate { placement, .. }: &PlacementCandidate| {
        let subnet =
            placement.subnet.as_ref().and_then(|subnet_id| resources.subnets.get(subnet_id));
        subnet.is_some_and(|subnet| subnet.available_address_count < MIN_FREE_ADDRESSES)
            || inventory.placement_backoff.get_retry_time(placement, false).is_some()
    };
    if candidates.is_empty()
        || !(capacity.get_pool().is_fargate() || candidates.iter().any(is_constrained))
    {
        let placement = Placement { capacity: capacity.clone(), subnet: None };
        return vec![PlacementCandidate { placement, zone: None }];
    }
    // The first candidate wins ties. Rotating by service and capacity balances the cluster's zones too.
    let name_hash: usize =
        record.key.name.bytes().chain(capacity.to_string().bytes()).map(usize::from).sum();
    let first_index = name_hash % candidates.len();
    candidates.rotate_left(first_index);
    candidates
}
