//! The values that every step of a `native` plan uses.

use crate::inventory::Usage;
use crate::model::{CapacityPool, Deployment, EcsService, ServiceFields, Time};
use crate::planner::bounds::Bounds;
use crate::planner::capacity::split_by_capacity;
use crate::planner::input::PlanningInput;
use crate::planner::quotas;
use crate::rollout::{DesiredState, Revision};

pub struct NativeContext<'a> {
    pub input: &'a PlanningInput<'a>,
    pub desired_state: &'a DesiredState,
    /// The revision of `desired_state`.
    pub revision: &'a Revision,
    /// The ECS service, if its status is ACTIVE.
    pub active_service: Option<&'a EcsService>,
}

impl<'a> NativeContext<'a> {
    pub fn get_primary_deployment(&self) -> Option<&'a Deployment> {
        self.active_service?.get_primary_deployment()
    }

    /// Returns the message of the latest service event, unless it precedes `not_before`.
    pub fn find_latest_event(&self, not_before: Option<Time>) -> Option<&'a str> {
        let event = self
            .active_service?
            .events
            .first()
            .filter(|event| Some(event.created_at) >= not_before)?;
        Some(&event.message)
    }

    /// Returns the maximum number of new tasks that ECS runs in addition to `replicas` old tasks.
    pub fn compute_surge(&self, replicas: u32) -> u32 {
        let (min_percent, max_percent) = get_deployment_percentages(&self.revision.fields);
        let max_total = Bounds::from_percentages(replicas, min_percent, max_percent).max_total;
        max_total.saturating_sub(replicas).min(replicas)
    }

    pub fn split_by_pool(&self, task_count: u32) -> impl Iterator<Item = (CapacityPool, u32)> {
        split_by_capacity(&self.revision.fields, self.input.get_cluster(), task_count)
            .into_iter()
            .map(|(capacity, task_count)| (capacity.get_pool(), task_count))
    }

    /// Returns the capacity usage of `task_count` new tasks.
    pub fn compute_usage(&self, task_count: u32) -> Usage {
        let (cluster, cpu_units) =
            (&self.input.record.key.cluster, self.revision.definition_summary.cpu_units);
        let mut usage = Usage::new();
        for (pool, task_count) in self.split_by_pool(task_count) {
            quotas::add_usage(
                &mut usage,
                quotas::get_capacity_usage(cluster, pool, cpu_units, true),
                task_count,
            );
        }
        usage
    }
}

/// Returns `minimumHealthyPercent` and `maximumPercent` of `fields`, or the ECS defaults.
pub fn get_deployment_percentages(fields: &ServiceFields) -> (u32, u32) {
    let get_percent = |name: &str| {
        fields.other_fields.get("deploymentConfiguration")?.get(name)?.as_u64()?.try_into().ok()
    };
    (
        get_percent("minimumHealthyPercent").unwrap_or(100),
        get_percent("maximumPercent").unwrap_or(200),
    )
}
