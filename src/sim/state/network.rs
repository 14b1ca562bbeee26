//! Subnets and their addresses, security groups and network interface counts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::model::{AwsVpcConfiguration, SecurityGroup, Subnet, SubnetId, TaskId, Zone};
use crate::sim::response::{ServiceResult, build_invalid_parameter_error, validate_batch_size};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Network {
    pub subnets: BTreeMap<SubnetId, SimSubnet>,
    pub security_groups: BTreeMap<String, SecurityGroup>,
    #[serde(rename = "holders")]
    address_owners: BTreeMap<String, TaskId>,
    #[serde(rename = "interfaces")]
    pub interface_counts: BTreeMap<Zone, u32>,
    #[serde(rename = "addresses_made")]
    generated_address_count: u32,
    #[serde(rename = "lost_zones")]
    pub failed_zones: BTreeSet<Zone>,
}

impl Network {
    pub fn get_subnet(&self, id: &SubnetId) -> Option<&Subnet> {
        self.subnets.get(id).map(|sim_subnet| &sim_subnet.subnet)
    }

    pub fn get_address_owner(&self, address: &str) -> Option<&TaskId> {
        self.address_owners.get(address)
    }

    pub fn count_interfaces(&self, zone: &Zone) -> u32 {
        self.interface_counts.get(zone).copied().unwrap_or(0)
    }

    pub fn resize_subnets(&mut self, address_count: u32) {
        for sim_subnet in self.subnets.values_mut() {
            sim_subnet.subnet.available_address_count =
                address_count.saturating_sub(sim_subnet.used_address_count);
        }
    }

    /// Returns an address that has never been assigned.
    pub fn generate_address(&mut self) -> String {
        loop {
            self.generated_address_count += 1;
            let address =
                Ipv4Addr::from_bits(0x0A00_0004 + self.generated_address_count).to_string();
            if !self.address_owners.contains_key(&address) {
                return address;
            }
        }
    }

    /// Assigns `address` to `task`. The caller must have excluded it from the subnet's available
    /// count.
    pub fn assign_address(&mut self, id: &SubnetId, address: &str, task: &TaskId) {
        self.address_owners.insert(address.to_owned(), task.clone());
        if let Some(sim_subnet) = self.subnets.get_mut(id) {
            sim_subnet.used_address_count += 1;
            *self.interface_counts.entry(sim_subnet.subnet.zone.clone()).or_default() += 1;
        }
    }

    pub fn release_address(&mut self, id: &SubnetId, address: String) {
        self.address_owners.remove(&address);
        if let Some(sim_subnet) = self.subnets.get_mut(id) {
            sim_subnet.used_address_count = sim_subnet.used_address_count.saturating_sub(1);
            sim_subnet.subnet.available_address_count =
                sim_subnet.subnet.available_address_count.saturating_add(1);
            sim_subnet.released_addresses.push(address);
            let interface_count =
                self.interface_counts.entry(sim_subnet.subnet.zone.clone()).or_default();
            *interface_count = interface_count.saturating_sub(1);
        }
    }

    pub fn validate_configuration(&self, network: &AwsVpcConfiguration) -> ServiceResult<()> {
        validate_batch_size("subnets", network.subnets.len(), 16)?;
        if let Some(id) = network.subnets.iter().find(|id| !self.subnets.contains_key(*id)) {
            return Err(build_invalid_parameter_error(format!(
                "Error retrieving subnet information for [{id}]: The subnet ID '{id}' does not \
                 exist (ErrorCode: InvalidSubnetID.NotFound)"
            )));
        }
        match network.security_groups.iter().find(|id| !self.security_groups.contains_key(*id)) {
            Some(id) => Err(build_invalid_parameter_error(format!(
                "Error retrieving security group information for [{id}]: The security group \
                 '{id}' does not exist (ErrorCode: InvalidGroup.NotFound)"
            ))),
            None => Ok(()),
        }
    }

    pub fn describe_subnets(&self, ids: &[SubnetId]) -> ServiceResult<Vec<Subnet>> {
        validate_batch_size("The filter", ids.len(), 200)?;
        Ok(ids.iter().filter_map(|id| self.get_subnet(id)).cloned().collect())
    }

    pub fn describe_security_groups(&self, ids: &[String]) -> ServiceResult<Vec<SecurityGroup>> {
        validate_batch_size("The filter", ids.len(), 200)?;
        Ok(ids.iter().filter_map(|id| self.security_groups.get(id)).cloned().collect())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimSubnet {
    pub subnet: Subnet,
    #[serde(rename = "used")]
    pub used_address_count: u32,
    /// The last released address is reused first, which is the worst case for a stale registration.
    #[serde(rename = "freed")]
    pub released_addresses: Vec<String>,
}
