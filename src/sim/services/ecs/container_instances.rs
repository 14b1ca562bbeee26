//! Container instances and capacity providers.

use std::collections::{BTreeMap, BTreeSet};

use super::clusters::ensure_cluster;
use crate::model::api::{DescribeContainerInstances, ListContainerInstances};
use crate::model::{
    ClusterName, ContainerInstance, ContainerInstanceArn, Limit, ProviderName, Time,
};
use crate::sim::response::{ServiceResult, paginate_by_index, validate_batch_size};
use crate::sim::services::ecs::scheduler::wakeup::wake_cluster_schedulers;
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{AccountState, CapacityProvider, InstanceType, SimContainerInstance};

/// Adds `instance_count` container instances to `cluster`, spread evenly over three zones.
pub fn add_container_instances(
    account: &mut AccountState,
    cluster: &str,
    instance_count: u32,
    instance_type: &InstanceType,
) -> Vec<ContainerInstanceArn> {
    (0..instance_count)
        .map(|_| create_container_instance(account, &cluster.into(), instance_type, None))
        .collect()
}

/// Adds an observed container instance. Its task count starts at 0 and grows as tasks are imported.
pub fn add_container_instance(
    account: &mut AccountState,
    cluster: &str,
    instance: ContainerInstance,
    instance_type: InstanceType,
    provider: Option<ProviderName>,
) {
    let instance = SimContainerInstance {
        view: ContainerInstance { task_count: 0, ..instance },
        instance_type,
        address: account.network.generate_address(),
        provider,
        used_cpu_units: 0,
        used_memory_mib: 0,
        used_interface_count: 0,
        ports: BTreeSet::new(),
        task_counts_by_group: BTreeMap::new(),
    };
    account
        .cluster_capacity
        .entry(cluster.into())
        .or_default()
        .instances
        .insert(instance.view.arn.clone(), instance);
    wake_cluster_schedulers(account, &cluster.into());
}

/// Adds an Auto Scaling group capacity provider with managed scaling and no instances.
pub fn add_capacity_provider(
    account: &mut AccountState,
    cluster: &str,
    name: &str,
    instance_type: InstanceType,
    max_instances: u32,
) {
    let provider = CapacityProvider {
        instance_type,
        max_instances,
        waiting_tasks: Vec::new(),
        is_scaling: false,
    };
    account
        .cluster_capacity
        .entry(cluster.into())
        .or_default()
        .providers
        .insert(name.into(), provider);
    let providers = &mut ensure_cluster(account, &cluster.into()).providers;
    if !providers.contains(&name.into()) {
        providers.push(name.into());
    }
}

pub fn create_container_instance(
    account: &mut AccountState,
    cluster: &ClusterName,
    instance_type: &InstanceType,
    provider: Option<ProviderName>,
) -> ContainerInstanceArn {
    let index = account
        .cluster_capacity
        .get(cluster)
        .map_or(0, |cluster_capacity| cluster_capacity.instances.len());
    let id = account.rng.next_u64();
    let instance = ContainerInstance {
        arn: account
            .format_arn("ecs", &format!("container-instance/{cluster}/{index:016x}{id:016x}"))
            .into(),
        instance_id: format!("i-0{id:016x}"),
        is_draining: false,
        instance_type: Some(instance_type.name.clone()),
        zone: Some(account.format_zone_name(index)),
        has_eni_trunking: instance_type.has_trunking,
        task_count: 0,
    };
    let arn = instance.arn.clone();
    add_container_instance(account, cluster, instance, instance_type.clone(), provider);
    arn
}

impl HandleRequest for ListContainerInstances {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        let instances =
            account.iter_container_instances(&self.cluster).map(|sim_instance| &sim_instance.view);
        let matching_instances =
            instances.filter(|instance| instance.is_draining || !self.only_draining);
        paginate_by_index(
            matching_instances.map(|instance| instance.arn.clone()),
            &self.page_token,
            100,
        )
    }
}

impl HandleRequest for DescribeContainerInstances {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        validate_batch_size("containerInstances", self.container_instances.len(), 100)?;
        let sim_instances = self
            .container_instances
            .iter()
            .filter_map(|arn| account.get_container_instance(&self.cluster, Some(arn)));
        Ok(sim_instances.map(|sim_instance| sim_instance.view.clone()).collect())
    }
}
