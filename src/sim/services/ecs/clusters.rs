//! ECS clusters.

use crate::model::api::{DescribeClusters, ListClusters};
use crate::model::{Cluster, ClusterName, Limit, Time};
use crate::sim::response::{ServiceResult, paginate_by_index, validate_batch_size};
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::AccountState;

/// Adds `cluster`, ignoring its task and container instance counts.
pub fn add_cluster(account: &mut AccountState, cluster: Cluster) {
    account.clusters.insert(cluster.name.clone(), cluster);
}

pub fn ensure_cluster<'a>(account: &'a mut AccountState, name: &ClusterName) -> &'a mut Cluster {
    account.clusters.entry(name.clone()).or_insert_with(|| Cluster {
        name: name.clone(),
        providers: vec!["FARGATE".into(), "FARGATE_SPOT".into()],
        ..Cluster::default()
    })
}

impl HandleRequest for ListClusters {
    const RATE_LIMITS: &[Limit] = &[Limit::ClusterRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        paginate_by_index(account.clusters.keys().cloned(), &self.page_token, 100)
    }
}

impl HandleRequest for DescribeClusters {
    const RATE_LIMITS: &[Limit] = &[Limit::ClusterRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        validate_batch_size("clusters", self.names.len(), 100)?;
        let add_counts = |cluster: &Cluster| Cluster {
            task_count: account.tasks.count_alive(&cluster.name),
            container_instance_count: account
                .cluster_capacity
                .get(&cluster.name)
                .map_or(0, |cluster_capacity| cluster_capacity.instances.len() as u32),
            ..cluster.clone()
        };
        Ok(self
            .names
            .iter()
            .filter_map(|name| account.clusters.get(name))
            .map(add_counts)
            .collect())
    }
}
