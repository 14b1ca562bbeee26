//! Divides a revision's tasks among its launch type or capacity providers.

use itertools::Itertools;

use crate::model::{
    Capacity, CapacityPool, CapacityProviderStrategyItem, Cluster, LaunchType, ServiceFields,
};

/// Returns the strategy in `fields`, or else `default_strategy`. Empty if `fields` has a launch type.
fn resolve_strategy<'a>(
    fields: &'a ServiceFields,
    default_strategy: &'a [CapacityProviderStrategyItem],
) -> &'a [CapacityProviderStrategyItem] {
    match (fields.launch_type, fields.get_capacity_provider_strategy()) {
        (None, []) => default_strategy,
        (_, strategy) => strategy,
    }
}

fn to_provider_capacity(strategy_item: &CapacityProviderStrategyItem) -> Capacity {
    Capacity::Provider(strategy_item.capacity_provider.clone())
}

fn to_launch_type_capacity(fields: &ServiceFields) -> Capacity {
    Capacity::LaunchType(fields.launch_type.unwrap_or(LaunchType::Ec2))
}

/// Returns how many of `replicas` tasks run on each capacity of the service.
pub fn split_by_capacity(
    fields: &ServiceFields,
    cluster: Option<&Cluster>,
    replicas: u32,
) -> Vec<(Capacity, u32)> {
    match resolve_strategy(fields, cluster.map_or(&[], |cluster| &cluster.default_strategy)) {
        [] => vec![(to_launch_type_capacity(fields), replicas)],
        strategy => strategy
            .iter()
            .map(to_provider_capacity)
            .zip(compute_provider_shares(strategy, replicas))
            .collect(),
    }
}

/// Returns the capacity for a one-off task: the provider with the largest `base`, then `weight`. Spot
/// is selected only if no other provider is used, because an interruption would abort the command.
pub fn select_one_off_capacity(
    fields: &ServiceFields,
    default_strategy: &[CapacityProviderStrategyItem],
) -> Capacity {
    let preferred_item =
        resolve_strategy(fields, default_strategy).iter().max_by_key(|strategy_item| {
            let is_used = strategy_item.base > 0 || strategy_item.weight > 0;
            (
                is_used,
                to_provider_capacity(strategy_item).get_pool() != CapacityPool::Spot,
                strategy_item.base,
                strategy_item.weight,
            )
        });
    preferred_item.map_or_else(|| to_launch_type_capacity(fields), to_provider_capacity)
}

/// Assigns each `base` first, then the remaining tasks by `weight`, using the largest remainder method.
fn compute_provider_shares(strategy: &[CapacityProviderStrategyItem], replicas: u32) -> Vec<u32> {
    let mut unassigned_count = replicas;
    let mut assign_tasks = |requested_count: u32| {
        let assigned_count = requested_count.min(unassigned_count);
        unassigned_count -= assigned_count;
        assigned_count
    };
    let mut task_counts =
        strategy.iter().map(|strategy_item| assign_tasks(strategy_item.base)).collect_vec();
    let weighted_count = u64::from(replicas - task_counts.iter().sum::<u32>());
    let has_weights = strategy.iter().any(|strategy_item| strategy_item.weight > 0);
    let weights = strategy
        .iter()
        .map(|strategy_item| if has_weights { strategy_item.weight.into() } else { 1 })
        .collect_vec();
    let total_weight: u64 = weights.iter().sum();
    for (task_count, weight) in task_counts.iter_mut().zip(&weights) {
        *task_count += assign_tasks((weighted_count * weight / total_weight) as u32);
    }
    let counts_by_remainder = (task_counts.iter_mut().zip(&weights))
        .sorted_by_key(|(_, weight)| total_weight - weighted_count * *weight % total_weight);
    counts_by_remainder.for_each(|(task_count, _)| *task_count += assign_tasks(1));
    task_counts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn build_strategy(bases_and_weights: &[(u32, u32)]) -> Vec<CapacityProviderStrategyItem> {
        bases_and_weights
            .iter()
            .map(|&(base, weight)| CapacityProviderStrategyItem {
                capacity_provider: "p".into(),
                weight,
                base,
            })
            .collect()
    }

    #[test]
    fn assigns_base_first_and_remaining_tasks_by_weight() {
        assert_eq!(compute_provider_shares(&build_strategy(&[(2, 1), (0, 3)]), 10), [4, 6]);
        assert_eq!(compute_provider_shares(&build_strategy(&[(5, 0), (0, 1)]), 3), [3, 0]);
        assert_eq!(compute_provider_shares(&build_strategy(&[(0, 1), (0, 3)]), 1), [0, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn assigns_every_task_and_each_share_is_within_one_of_exact(weights in prop::collection::vec(0..1000_u32, 1..5), replicas in 0..6000_u32) {
            prop_assume!(weights.iter().any(|&weight| weight > 0));
            let strategy = build_strategy(&weights.iter().map(|&weight| (0, weight)).collect_vec());
            let task_counts = compute_provider_shares(&strategy, replicas);
            prop_assert_eq!(task_counts.iter().sum::<u32>(), replicas);
            for (task_count, weight) in task_counts.iter().zip(&weights) {
                let exact_share = f64::from(replicas) * f64::from(*weight) / f64::from(weights.iter().sum::<u32>());
                prop_assert!((f64::from(*task_count) - exact_share).abs() < 1.0);
            }
        }
    }
}
