//! Checks that the cluster and its capacity providers exist.

use itertools::Itertools;

use crate::commands::apply::intent::ServiceIntent;
use crate::controller::Controller;
use crate::inventory::Resources;
use crate::model::{ApiOperation, ClusterName, Diagnostic, get_short_name};

pub fn check_cluster_exists(
    controller: &Controller,
    cluster: &ClusterName,
) -> Result<(), Diagnostic> {
    if controller.get_resources().clusters.contains_key(cluster)
        || controller.is_operation_skipped(ApiOperation::DescribeClusters)
    {
        return Ok(());
    }
    let message = format!(
        "cluster {cluster} was not found in {} of account {}",
        controller.cx.get_region(),
        controller.identity.account
    );
    Err(Diagnostic::from_invalid_input(message).with_hint(format!(
        "check --region and --profile, or create the cluster: aws ecs create-cluster \
     --cluster-name {cluster}"
    )))
}

pub fn check_capacity_providers(intent: &ServiceIntent, resources: &Resources) -> Vec<Diagnostic> {
    let Some(cluster) = resources.clusters.get(&intent.spec.key.cluster) else { return Vec::new() };
    let strategy_providers = intent
        .spec
        .fields
        .get_capacity_provider_strategy()
        .iter()
        .map(|strategy_item| strategy_item.capacity_provider.as_str());
    let required_providers =
        strategy_providers.chain(intent.spec.policy.spot_fallback.then_some("FARGATE")).unique();
    let missing_providers = required_providers.filter(|name| {
        cluster.providers.iter().all(|provider| provider.as_str() != get_short_name(name))
    });
    let build_diagnostic = |name| {
        Diagnostic::from_invalid_input(format!(
            "cluster {} has no capacity provider {name}",
            cluster.name
        ))
        .with_hint(format!("add {name} with `aws ecs put-cluster-capacity-providers`"))
    };
    missing_providers.map(build_diagnostic).collect()
}
