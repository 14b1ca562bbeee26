//! The availability and surge bounds of a rolling update.

use crate::model::{CountOrPercent, RollingUpdate};

/// The bounds on a service's task counts during a rolling update.
///
/// `maxSurge` rounds up and `maxUnavailable` rounds down, as in Kubernetes. For 10 replicas with 25% of
/// each, the surge is 3 and the unavailable count is 2, so `min_available` is 8 and `max_total` is 13.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The minimum number of ready tasks.
    pub min_available: u32,
    /// The maximum number of tasks that are not terminating, including unconfirmed launches.
    pub max_total: u32,
}

impl Bounds {
    pub fn from_rolling_update(replicas: u32, rolling_update: Option<RollingUpdate>) -> Bounds {
        let RollingUpdate { max_surge, max_unavailable } = rolling_update.unwrap_or_default();
        let surge_count = max_surge.resolve_rounding_up(replicas);
        // If both values round to 0, no task could be replaced.
        let unavailable_count =
            max_unavailable.resolve_rounding_down(replicas).max((surge_count == 0).into());
        Bounds {
            min_available: replicas.saturating_sub(unavailable_count),
            max_total: replicas.saturating_add(surge_count),
        }
    }

    /// Returns the bounds that ECS derives from `minimumHealthyPercent`, which it rounds up, and
    /// `maximumPercent`, which it rounds down.
    pub fn from_percentages(replicas: u32, min_percent: u32, max_percent: u32) -> Bounds {
        Bounds {
            min_available: CountOrPercent::Percent(min_percent).resolve_rounding_up(replicas),
            max_total: CountOrPercent::Percent(max_percent).resolve_rounding_down(replicas),
        }
    }

    /// Returns the `minimumHealthyPercent` and `maximumPercent` that produce these bounds. Above 100
    /// `replicas`, one percent is more than one task, so the result may be stricter.
    pub fn to_percentages(self, replicas: u32) -> (u32, u32) {
        let get_min_available =
            |percent| Bounds::from_percentages(replicas, percent, 100).min_available;
        let get_max_total = |percent| Bounds::from_percentages(replicas, 0, percent).max_total;
        let min_percent = (0..=100)
            .rev()
            .find(|&percent| get_min_available(percent) <= self.min_available)
            .unwrap_or(0);
        let min_percent =
            min_percent + u32::from(get_min_available(min_percent) < self.min_available);
        let max_percent = (u64::from(self.max_total) * 100).div_ceil(u64::from(replicas.max(1)));
        let max_percent = u32::try_from(max_percent).unwrap_or(u32::MAX).max(100);
        let max_percent = max_percent - u32::from(get_max_total(max_percent) > self.max_total);
        // ECS needs `max_total > min_available` to replace a task, even if one percent exceeds the request.
        if get_max_total(max_percent) > get_min_available(min_percent) {
            (min_percent, max_percent)
        } else if self.min_available < replicas {
            (min_percent.saturating_sub(1), max_percent)
        } else {
            (min_percent, max_percent + 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn build_rolling_update(
        max_surge: CountOrPercent,
        max_unavailable: CountOrPercent,
    ) -> Option<RollingUpdate> {
        Some(RollingUpdate { max_surge, max_unavailable })
    }

    fn generate_count_or_percent() -> impl Strategy<Value = CountOrPercent> {
        prop_oneof![
            (0..20_u32).prop_map(CountOrPercent::Count),
            (0..=100_u32).prop_map(CountOrPercent::Percent)
        ]
    }

    #[test]
    fn rounds_max_surge_up_and_max_unavailable_down() {
        let default_percent = CountOrPercent::Percent(25);
        let bounds =
            Bounds::from_rolling_update(10, build_rolling_update(default_percent, default_percent));
        assert_eq!(bounds, Bounds { min_available: 8, max_total: 13 });
    }

    #[test]
    fn defaults_to_full_surge_and_no_unavailable_tasks() {
        assert_eq!(
            Bounds::from_rolling_update(10, None),
            Bounds { min_available: 10, max_total: 20 }
        );
    }

    #[test]
    fn allows_one_unavailable_task_when_both_values_round_to_zero() {
        let rolling_update =
            build_rolling_update(CountOrPercent::Count(0), CountOrPercent::Percent(25));
        assert_eq!(
            Bounds::from_rolling_update(2, rolling_update),
            Bounds { min_available: 1, max_total: 2 }
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn always_allows_replacing_at_least_one_task(replicas in 1..6000_u32, max_surge in generate_count_or_percent(), max_unavailable in generate_count_or_percent()) {
            let bounds = Bounds::from_rolling_update(replicas, build_rolling_update(max_surge, max_unavailable));
            prop_assert!(bounds.min_available <= replicas && replicas <= bounds.max_total);
            prop_assert!(bounds.min_available < bounds.max_total);
            let (min_percent, max_percent) = bounds.to_percentages(replicas);
            let ecs_bounds = Bounds::from_percentages(replicas, min_percent, max_percent);
            prop_assert!(ecs_bounds.min_available < ecs_bounds.max_total);
        }

        #[test]
        fn round_trips_through_percentages_up_to_100_replicas(replicas in 1..=100_u32, max_surge in generate_count_or_percent(), max_unavailable in generate_count_or_percent()) {
            let bounds = Bounds::from_rolling_update(replicas, build_rolling_update(max_surge, max_unavailable));
            let (min_percent, max_percent) = bounds.to_percentages(replicas);
            prop_assert_eq!(Bounds::from_percentages(replicas, min_percent, max_percent), bounds);
        }
    }
}
