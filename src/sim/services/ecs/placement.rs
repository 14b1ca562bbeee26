//! Task placement: in a subnet on Fargate, and on a container instance otherwise.

use std::collections::BTreeMap;

use crate::model::{Capacity, ClusterName, Limit, RunTaskFailure, SubnetId, Zone};
use crate::sim::state::{
    AccountState, LaunchSpec, Placement, PlacementOptions, PlacementStrategy, SimContainerInstance,
};

pub const NO_CAPACITY: &str = "Capacity is unavailable at this time. Please try again later or in \
                               a different availability zone";

/// Evaluates `attribute:NAME` with `==`, `!=` and `in`, joined by `and`. Any other expression is
/// satisfied.
fn is_expression_satisfied(instance: &SimContainerInstance, expression: &str) -> bool {
    let evaluate_clause = |clause: &str| {
        let mut words = clause.trim().strip_prefix("attribute:")?.splitn(3, ' ');
        let (name, operator, operand) = (words.next()?, words.next()?, words.next()?);
        let attribute_value = match name {
            "ecs.availability-zone" => instance.view.zone.as_deref()?,
            _ => instance.instance_type.attributes.get(name)?,
        };
        let is_match =
            operand.split(['[', ']', ',', ' ']).any(|operand| operand == attribute_value);
        match operator {
            "==" | "in" => Some(is_match),
            "!=" => Some(!is_match),
            _ => None,
        }
    };
    expression.contains(" or ")
        || expression.split(" and ").all(|clause| evaluate_clause(clause).unwrap_or(true))
}

/// Why a container instance cannot run a task. A later variant is a closer match.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
enum PlacementFailure {
    #[strum(serialize = "NO ACTIVE INSTANCES")]
    Inactive,
    #[strum(serialize = "ATTRIBUTE")]
    Zone,
    #[strum(serialize = "MemberOf placement constraint unsatisfied.")]
    Constraint,
    #[strum(serialize = "AGENT")]
    Disconnected,
    #[strum(serialize = "DistinctInstance placement constraint unsatisfied.")]
    Distinct,
    #[strum(serialize = "RESOURCE:CPU")]
    Cpu,
    #[strum(serialize = "RESOURCE:MEMORY")]
    Memory,
    #[strum(serialize = "RESOURCE:PORTS")]
    Ports,
    #[strum(serialize = "RESOURCE:ENI")]
    Interfaces,
}

/// The requirements of the task to place.
pub struct PlacementRequest<'a> {
    pub cluster: &'a ClusterName,
    pub capacity: &'a Capacity,
    pub group: &'a str,
    pub launch_spec: &'a LaunchSpec,
    pub options: &'a PlacementOptions,
}

pub fn select_fargate_placement(
    account: &AccountState,
    options: &PlacementOptions,
) -> Result<Placement, RunTaskFailure> {
    let mut subnets = options.subnets.iter().filter_map(|id| account.network.get_subnet(id));
    let subnet = subnets.find(|subnet| !account.network.failed_zones.contains(&subnet.zone));
    let subnet = subnet.ok_or_else(|| RunTaskFailure::new(NO_CAPACITY))?;
    Ok(Placement {
        zone: Some(subnet.zone.clone()),
        subnet: Some(subnet.id.clone()),
        container_instance: None,
    })
}

pub fn select_instance_placement(
    account: &mut AccountState,
    request: &PlacementRequest,
) -> Result<Placement, RunTaskFailure> {
    let random_value = account.rng.next_u64();
    let (mut candidates, mut closest_failure) = (Vec::new(), PlacementFailure::Inactive);
    let mut group_counts_by_zone: BTreeMap<Option<&Zone>, u32> = BTreeMap::new();
    for instance in account.iter_container_instances(request.cluster) {
        let group_task_count =
            instance.task_counts_by_group.get(request.group).copied().unwrap_or(0);
        *group_counts_by_zone.entry(instance.view.zone.as_ref()).or_default() += group_task_count;
        match find_placement_failure(account, instance, request, group_task_count) {
            Some(failure) => closest_failure = closest_failure.max(failure),
            None => candidates.push((instance, group_task_count)),
        }
    }
    for strategy in &request.options.strategies {
        let compute_score =
            |&(instance, group_task_count): &(&SimContainerInstance, u32)| match strategy {
                PlacementStrategy::SpreadZones => {
                    group_counts_by_zone.get(&instance.view.zone.as_ref()).copied().unwrap_or(0)
                }
                PlacementStrategy::SpreadInstances => group_task_count,
                PlacementStrategy::BinpackCpu => {
                    instance.instance_type.cpu_units.saturating_sub(instance.used_cpu_units)
                }
                PlacementStrategy::BinpackMemory => {
                    instance.instance_type.memory_mib.saturating_sub(instance.used_memory_mib)
                }
            };
        let best_score = candidates.iter().map(compute_score).min();
        candidates.retain(|candidate| Some(compute_score(candidate)) == best_score);
    }
    let selected_candidate = random_value
        .checked_rem(candidates.len() as u64)
        .and_then(|index| candidates.get(index as usize));
    let placement = selected_candidate.map(|(instance, _)| Placement {
        zone: instance.view.zone.clone(),
        subnet: find_subnet_in_instance_zone(account, instance, request.options).cloned(),
        container_instance: Some(instance.view.arn.clone()),
    });
    placement.ok_or_else(|| {
        if closest_failure == PlacementFailure::Interfaces {
            account.stats.record_limit_hit(Limit::InterfacesPerInstance);
        }
        RunTaskFailure::new(closest_failure.into())
    })
}

fn find_subnet_in_instance_zone<'a>(
    account: &AccountState,
    instance: &SimContainerInstance,
    options: &'a PlacementOptions,
) -> Option<&'a SubnetId> {
    let zone = instance.view.zone.as_ref();
    options
        .subnets
        .iter()
        .find(|id| account.network.get_subnet(id).map(|subnet| &subnet.zone) == zone)
}

fn find_placement_failure(
    account: &AccountState,
    instance: &SimContainerInstance,
    request: &PlacementRequest,
    group_task_count: u32,
) -> Option<PlacementFailure> {
    let PlacementRequest { launch_spec, options, .. } = request;
    let has_matching_capacity = match request.capacity {
        Capacity::Provider(name) => instance.provider.as_ref() == Some(name),
        Capacity::LaunchType(_) => true,
    };
    let is_zone_failed = |zone| account.network.failed_zones.contains(zone);
    Some(if instance.view.is_draining || !has_matching_capacity {
        PlacementFailure::Inactive
    } else if launch_spec.is_awsvpc()
        && find_subnet_in_instance_zone(account, instance, options).is_none()
    {
        PlacementFailure::Zone
    } else if !options
        .expressions
        .iter()
        .all(|expression| is_expression_satisfied(instance, expression))
    {
        PlacementFailure::Constraint
    } else if instance.view.zone.as_ref().is_some_and(is_zone_failed) {
        PlacementFailure::Disconnected
    } else if options.has_distinct_instance_constraint && group_task_count > 0 {
        PlacementFailure::Distinct
    } else if instance.used_cpu_units.saturating_add(launch_spec.cpu_units)
        > instance.instance_type.cpu_units
    {
        PlacementFailure::Cpu
    } else if instance.used_memory_mib.saturating_add(launch_spec.memory_mib)
        > instance.instance_type.memory_mib
    {
        PlacementFailure::Memory
    } else if launch_spec.iter_host_ports().any(|port| instance.ports.contains(&port)) {
        PlacementFailure::Ports
    } else if launch_spec.is_awsvpc()
        && instance.used_interface_count >= instance.instance_type.max_interfaces
    {
        PlacementFailure::Interfaces
    } else {
        return None;
    })
}
