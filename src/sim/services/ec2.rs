//! EC2: subnets, security groups, network interfaces and instances.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use super::handler::HandleRequest;
use crate::model::api::{
    DescribeAddresses, DescribeInstanceTypes, DescribeInstances, DescribeNetworkInterfaces,
    DescribeSecurityGroups, DescribeSubnets, Page,
};
use crate::model::{Limit, Subnet, SubnetId, TaskId, Time, Zone};
use crate::sim::limits::{get_external_usage, is_over_quota};
use crate::sim::response::{ServiceResult, paginate_by_index, validate_batch_size};
use crate::sim::state::{AccountState, InstanceType, SimSubnet};

/// Adds or replaces `subnet`. Its `available_address_count` applies as given, regardless of
/// existing tasks.
pub fn add_subnet(account: &mut AccountState, subnet: Subnet) {
    account.network.interface_counts.entry(subnet.zone.clone()).or_default();
    let new_subnet =
        SimSubnet { subnet: subnet.clone(), used_address_count: 0, released_addresses: Vec::new() };
    let sim_subnet = account.network.subnets.entry(subnet.id.clone()).or_insert(new_subnet);
    sim_subnet.subnet = subnet;
}

pub fn set_free_addresses(account: &mut AccountState, subnet: &str, available_count: u32) {
    if let Some(sim_subnet) = account.network.subnets.get_mut(subnet) {
        sim_subnet.subnet.available_address_count = available_count;
    }
}

/// Creates the network interface of `task`. Returns its address, or the task's `stoppedReason`.
pub fn create_interface(
    account: &mut AccountState,
    id: &SubnetId,
    task: &TaskId,
) -> Result<String, String> {
    let build_failure = |error_code: &str| {
        Err(format!(
            "Unexpected EC2 error while attempting to Create Network Interface in subnet \
             '{id}': {error_code}"
        ))
    };
    let Some(subnet) = account.network.get_subnet(id).cloned() else {
        return build_failure("InvalidSubnetID.NotFound");
    };
    if subnet.available_address_count == 0 {
        account.stats.record_limit_hit(Limit::SubnetAddresses);
        return build_failure("InsufficientFreeAddressesInSubnet");
    }
    let zone_interface_count = account.network.count_interfaces(&subnet.zone);
    if is_over_quota(account, Limit::Interfaces, zone_interface_count + 1) {
        return build_failure("NetworkInterfaceLimitExceeded");
    }
    let reused_address = account.network.subnets.get_mut(id).and_then(|sim_subnet| {
        sim_subnet.subnet.available_address_count -= 1;
        sim_subnet.released_addresses.pop()
    });
    let address = reused_address.unwrap_or_else(|| account.network.generate_address());
    account.network.assign_address(id, &address, task);
    Ok(address)
}

fn describe_interfaces(
    account: &AccountState,
    token: &Option<String>,
) -> ServiceResult<Page<Zone>> {
    let external_count = get_external_usage(account, Limit::Interfaces) as usize;
    let zones = account.network.interface_counts.iter();
    let interfaces = zones.flat_map(|(zone, interface_count)| {
        repeat_n(zone.clone(), *interface_count as usize + external_count)
    });
    paginate_by_index(interfaces, token, 1000)
}

fn describe_instance_addresses(
    account: &AccountState,
    ids: &[String],
) -> ServiceResult<BTreeMap<String, String>> {
    validate_batch_size("The filter", ids.len(), 200)?;
    let matching_instances = account
        .iter_all_container_instances()
        .filter(|instance| ids.contains(&instance.view.instance_id));
    Ok(matching_instances
        .map(|instance| (instance.view.instance_id.clone(), instance.address.clone()))
        .collect())
}

fn describe_interface_limits(
    account: &AccountState,
    type_names: &[String],
) -> ServiceResult<BTreeMap<String, u32>> {
    validate_batch_size("InstanceTypes", type_names.len(), 100)?;
    let instance_types =
        account.iter_all_container_instances().map(|instance| &instance.instance_type);
    // The instance uses one interface itself. Trunking exceeds the limit that EC2 reports for the
    // type.
    let get_max_interfaces = |instance_type: &InstanceType| {
        if instance_type.has_trunking { 8 } else { instance_type.max_interfaces.saturating_add(1) }
    };
    Ok(instance_types
        .filter(|instance_type| type_names.contains(&instance_type.name))
        .map(|instance_type| (instance_type.name.clone(), get_max_interfaces(instance_type)))
        .collect())
}

impl HandleRequest for DescribeSubnets {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.network.describe_subnets(&self.ids)
    }
}

impl HandleRequest for DescribeSecurityGroups {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.network.describe_security_groups(&self.ids)
    }
}

impl HandleRequest for DescribeNetworkInterfaces {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        describe_interfaces(account, &self.page_token)
    }
}

impl HandleRequest for DescribeAddresses {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        Ok(get_external_usage(account, Limit::ElasticIps))
    }
}

impl HandleRequest for DescribeInstances {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        describe_instance_addresses(account, &self.ids)
    }
}

impl HandleRequest for DescribeInstanceTypes {
    const RATE_LIMITS: &[Limit] = &[Limit::Ec2Read];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        describe_interface_limits(account, &self.types)
    }
}
