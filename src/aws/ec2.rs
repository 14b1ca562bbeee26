//! Amazon EC2. A describe call without IDs returns every resource, so an empty list is never sent.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self, Filter};

use super::convert::{build_page, require_member, to_count, to_strings};
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{
    DescribeAddresses, DescribeInstanceTypes, DescribeInstances, DescribeNetworkInterfaces,
    DescribeSecurityGroups, DescribeSubnets,
};
use crate::model::{SecurityGroup, Subnet, Zone};

const INTERFACES_PER_PAGE: i32 = 1000;

/// Returns `None` if `filter_values` is empty. EC2 does not paginate a filtered call without
/// `MaxResults`.
fn build_filter<T: ToString>(name: &str, filter_values: &[T]) -> Option<Filter> {
    (!filter_values.is_empty())
        .then(|| Filter::builder().name(name).set_values(to_strings(filter_values)).build())
}

impl SendRequest for DescribeSubnets {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let Some(filter) = build_filter("subnet-id", &self.ids) else { return Ok(Vec::new()) };
        let response = clients.get_ec2().describe_subnets().filters(filter).send().await?;
        require_member(response.subnets, "subnetSet")?.iter().map(convert_subnet).collect()
    }
}

fn convert_subnet(subnet: &types::Subnet) -> SendResult<Subnet> {
    Ok(Subnet {
        id: require_member(subnet.subnet_id(), "subnetId")?.into(),
        vpc: subnet.vpc_id().unwrap_or_default().to_owned(),
        zone: require_member(subnet.availability_zone(), "availabilityZone")?.into(),
        // EC2 counts only IPv4 addresses, so it reports 0 for an IPv6-only subnet.
        available_address_count: match subnet.ipv6_native {
            Some(true) => i32::MAX.unsigned_abs(),
            _ => to_count(subnet.available_ip_address_count),
        },
    })
}

impl SendRequest for DescribeSecurityGroups {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let Some(filter) = build_filter("group-id", &self.ids) else { return Ok(Vec::new()) };
        let response = clients.get_ec2().describe_security_groups().filters(filter).send().await?;
        let groups = require_member(response.security_groups, "securityGroupInfo")?;
        groups.iter().map(convert_security_group).collect()
    }
}

fn convert_security_group(group: &types::SecurityGroup) -> SendResult<SecurityGroup> {
    let id = require_member(group.group_id(), "groupId")?.to_owned();
    Ok(SecurityGroup { id, vpc: group.vpc_id().unwrap_or_default().to_owned() })
}

impl SendRequest for DescribeNetworkInterfaces {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request =
            clients.get_ec2().describe_network_interfaces().max_results(INTERFACES_PER_PAGE);
        let response = request.set_next_token(self.page_token.clone()).send().await?;
        let interfaces =
            require_member(response.network_interfaces.as_ref(), "networkInterfaceSet")?;
        let zones = interfaces.iter().filter_map(|interface| interface.availability_zone());
        Ok(build_page(zones.map(Zone::from), response.next_token()))
    }
}

impl SendRequest for DescribeAddresses {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response = clients.get_ec2().describe_addresses().send().await?;
        Ok(to_count(Some(require_member(response.addresses, "addressesSet")?.len())))
    }
}

impl SendRequest for DescribeInstances {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let Some(filter) = build_filter("instance-id", &self.ids) else {
            return Ok(BTreeMap::new());
        };
        let response = clients.get_ec2().describe_instances().filters(filter).send().await?;
        let reservations = require_member(response.reservations, "reservationSet")?;
        let instances = reservations.iter().flat_map(|reservation| reservation.instances());
        let addresses = instances.filter_map(|instance| {
            Some((instance.instance_id()?.to_owned(), instance.private_ip_address()?.to_owned()))
        });
        Ok(addresses.collect())
    }
}

impl SendRequest for DescribeInstanceTypes {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.types.is_empty() {
            return Ok(BTreeMap::new());
        }
        let type_names = self.types.iter().map(|name| name.as_str().into()).collect();
        let request =
            clients.get_ec2().describe_instance_types().set_instance_types(Some(type_names));
        let instance_types =
            require_member(request.send().await?.instance_types, "instanceTypeSet")?;
        let interface_limits = instance_types.iter().filter_map(|type_info| {
            let max_interfaces = type_info.network_info()?.maximum_network_interfaces?;
            Some((type_info.instance_type()?.as_str().to_owned(), to_count(Some(max_interfaces))))
        });
        Ok(interface_limits.collect())
    }
}
