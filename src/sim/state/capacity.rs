//! Container instances and Auto Scaling group capacity providers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::launch_spec::LaunchSpec;
use super::placement::PlacementOptions;
use crate::model::{ClusterName, ContainerInstance, ContainerInstanceArn, ProviderName, TaskId};

/// The resources that a container instance offers to tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceType {
    pub name: String,
    pub cpu_units: u32,
    pub memory_mib: u32,
    /// Maximum number of awsvpc tasks.
    #[serde(rename = "interfaces")]
    pub max_interfaces: u32,
    #[serde(rename = "trunking")]
    pub has_trunking: bool,
    /// The attributes for `memberOf`. A missing attribute satisfies any expression.
    pub attributes: BTreeMap<String, String>,
}

impl Default for InstanceType {
    fn default() -> InstanceType {
        InstanceType {
            name: "m5.4xlarge".into(),
            cpu_units: 16 * 1024,
            memory_mib: 62 * 1024,
            max_interfaces: 60,
            has_trunking: true,
            attributes: BTreeMap::new(),
        }
    }
}

impl InstanceType {
    /// Returns how many tasks of `launch_spec` fit on an empty container instance.
    pub fn compute_task_capacity(
        &self,
        launch_spec: &LaunchSpec,
        placement_options: &PlacementOptions,
    ) -> u32 {
        let is_exclusive = placement_options.has_distinct_instance_constraint
            || launch_spec.iter_host_ports().any(|port| port != 0);
        let max_counts = [
            self.cpu_units.checked_div(launch_spec.cpu_units),
            self.memory_mib.checked_div(launch_spec.memory_mib),
            launch_spec.is_awsvpc().then_some(self.max_interfaces),
            is_exclusive.then_some(1),
        ];
        max_counts.into_iter().flatten().min().unwrap_or(u32::MAX)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimContainerInstance {
    #[serde(rename = "host")]
    pub view: ContainerInstance,
    #[serde(rename = "kind")]
    pub instance_type: InstanceType,
    pub address: String,
    pub provider: Option<ProviderName>,
    #[serde(rename = "cpu_used")]
    pub used_cpu_units: u32,
    #[serde(rename = "memory_used")]
    pub used_memory_mib: u32,
    #[serde(rename = "interfaces_used")]
    pub used_interface_count: u32,
    pub ports: BTreeSet<u16>,
    /// The number of tasks with each `group`.
    #[serde(rename = "groups")]
    pub task_counts_by_group: BTreeMap<String, u32>,
}

impl SimContainerInstance {
    /// Reserves a task's resources and returns its host ports. A 0 in `ports` requests any free
    /// port.
    pub fn reserve_resources(
        &mut self,
        launch_spec: &LaunchSpec,
        group: &str,
        ports: impl Iterator<Item = u16>,
    ) -> Vec<u16> {
        self.view.task_count += 1;
        self.used_cpu_units = self.used_cpu_units.saturating_add(launch_spec.cpu_units);
        self.used_memory_mib = self.used_memory_mib.saturating_add(launch_spec.memory_mib);
        self.used_interface_count += u32::from(launch_spec.is_awsvpc());
        *self.task_counts_by_group.entry(group.to_owned()).or_default() += 1;
        let assign_port = |requested_port| {
            let find_free_port =
                || (32768..=u16::MAX).find(|port| !self.ports.contains(port)).unwrap_or(0);
            let port = if requested_port == 0 { find_free_port() } else { requested_port };
            self.ports.insert(port);
            port
        };
        ports.map(assign_port).collect()
    }

    pub fn release_resources(&mut self, launch_spec: &LaunchSpec, group: &str, ports: &[u16]) {
        self.view.task_count = self.view.task_count.saturating_sub(1);
        self.used_cpu_units = self.used_cpu_units.saturating_sub(launch_spec.cpu_units);
        self.used_memory_mib = self.used_memory_mib.saturating_sub(launch_spec.memory_mib);
        self.used_interface_count =
            self.used_interface_count.saturating_sub(launch_spec.is_awsvpc().into());
        self.ports.retain(|port| !ports.contains(port));
        if let Some(task_count) =
            self.task_counts_by_group.remove(group).filter(|task_count| *task_count > 1)
        {
            self.task_counts_by_group.insert(group.to_owned(), task_count - 1);
        }
    }
}

/// A cluster's container instances and capacity providers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClusterCapacity {
    #[serde(rename = "hosts")]
    pub instances: BTreeMap<ContainerInstanceArn, SimContainerInstance>,
    pub providers: BTreeMap<ProviderName, CapacityProvider>,
    /// The tasks in PROVISIONING under a capacity provider.
    #[serde(rename = "provisioning")]
    pub provisioning_count: u32,
    /// The number of container instances that were generated for each service.
    #[serde(rename = "made_for")]
    pub generated_counts: BTreeMap<String, u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CapacityProvider {
    #[serde(rename = "kind")]
    pub instance_type: InstanceType,
    #[serde(rename = "max_hosts")]
    pub max_instances: u32,
    #[serde(rename = "waiting")]
    pub waiting_tasks: Vec<(TaskId, PlacementOptions)>,
    pub is_scaling: bool,
}

pub fn get_container_instance_mut<'a>(
    capacity_by_cluster: &'a mut BTreeMap<ClusterName, ClusterCapacity>,
    cluster: &str,
    arn: Option<&ContainerInstanceArn>,
) -> Option<&'a mut SimContainerInstance> {
    capacity_by_cluster.get_mut(cluster)?.instances.get_mut(arn?)
}
