//! Builds a `PlanningInput` for a service with 4 replicas that is rolling from `OLD_REVISION` to
//! `NEW_REVISION`.

use std::time::Duration;

use itertools::Itertools;

use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, OLD_REVISION, build_inventory, build_ready_task, build_routed_record,
};
use crate::inventory::{
    QuotaKey, QuotaUsage, RegistrationAction, Resources, TaskInventory, TrackedTask, assess_tasks,
};
use crate::model::{
    AccountSpec, CountOrPercent, Diagnostic, Limit, RollingUpdate, RolloutFailure, RolloutOutcome,
    RolloutPolicy, Scheduler,
};
use crate::planner::actions::{Actions, DirectActions};
use crate::planner::input::PlanningInput;
use crate::planner::observations::RolloutObservations;
use crate::planner::plan::Plan;
use crate::rate_limit::RateLimiter;
use crate::rollout::test_records::edit_record;
use crate::rollout::{Rollout, RolloutEvent, ServiceRecord};

pub struct InputBuilder {
    pub record: ServiceRecord,
    pub inventory: TaskInventory,
    pub resources: Resources,
    pub quota_usage: QuotaUsage,
    pub rate_limiter: RateLimiter,
    pub observations: RolloutObservations,
    pub time_without_progress: Duration,
}

impl InputBuilder {
    /// Creates a `direct` service with the given numbers of ready tasks, named `t0`, `t1` and so on.
    pub fn new(old_count: u32, new_count: u32) -> InputBuilder {
        let tasks = (0..old_count + new_count).map(|index| {
            build_ready_task(index, if index < old_count { OLD_REVISION } else { NEW_REVISION })
        });
        InputBuilder {
            record: build_routed_record(Scheduler::Direct),
            inventory: build_inventory(tasks),
            resources: Resources::default(),
            quota_usage: QuotaUsage::default(),
            rate_limiter: RateLimiter::new("us-east-1", &AccountSpec::default(), 1),
            observations: RolloutObservations::default(),
            time_without_progress: Duration::ZERO,
        }
    }

    pub fn with_rollout(mut self, apply_edit: impl FnOnce(&mut Rollout)) -> InputBuilder {
        self.record =
            edit_record(&self.record, |record_data| apply_edit(&mut record_data.current_rollout));
        self
    }

    pub fn with_policy(self, apply_edit: impl FnOnce(&mut RolloutPolicy)) -> InputBuilder {
        self.with_rollout(|rollout| apply_edit(&mut rollout.desired_state.policy))
    }

    pub fn with_rolling_update(self, surge_count: u32, unavailable_count: u32) -> InputBuilder {
        let [max_surge, max_unavailable] =
            [surge_count, unavailable_count].map(CountOrPercent::Count);
        self.with_policy(|policy| {
            policy.rolling_update = Some(RollingUpdate { max_surge, max_unavailable })
        })
    }

    /// Applies `event` to the record at `NOW`.
    pub fn with_event(mut self, event: RolloutEvent) -> InputBuilder {
        self.record = crate::rollout::apply_event(&self.record, event, NOW).unwrap().unwrap();
        self
    }

    pub fn with_task(mut self, tracked_task: TrackedTask) -> InputBuilder {
        self.inventory.tasks.insert(tracked_task.task.id.clone(), tracked_task);
        self
    }

    /// Limits the Fargate quota to `task_count` tasks.
    pub fn with_vcpu_limit(mut self, task_count: u32) -> InputBuilder {
        self.quota_usage.record_inferred_limit(
            QuotaKey::new(Limit::FargateVcpus, ""),
            task_count * 1024,
            NOW,
        );
        self
    }

    pub fn build_input(&self) -> PlanningInput<'_> {
        PlanningInput {
            record: &self.record,
            inventory: &self.inventory,
            resources: &self.resources,
            quota_usage: &self.quota_usage,
            rate_limiter: &self.rate_limiter,
            observations: &self.observations,
            time_without_progress: self.time_without_progress,
            is_rebalancing_enabled: true,
            now: NOW,
        }
    }

    /// Assesses the tasks and computes a plan, as the reconciler does.
    pub fn compute_plan(&mut self) -> Plan {
        assess_tasks(&mut self.inventory, &self.record, &self.resources, NOW);
        crate::planner::compute_plan(&self.build_input())
    }
}

pub fn get_direct_actions(plan: &Plan) -> &DirectActions {
    let Actions::Direct(actions) = &plan.actions else {
        panic!("expected direct actions: {plan:?}")
    };
    actions
}

/// Returns the sorted IDs of the tasks for which `plan` has `action`.
pub fn list_step_tasks(plan: &Plan, action: RegistrationAction) -> Vec<&str> {
    let steps =
        get_direct_actions(plan).registration_steps.iter().filter(|step| step.action == action);
    steps.map(|step| step.task.as_str()).sorted().collect()
}

/// Returns the message of the event in `plan` that starts a rollback.
pub fn find_rollback_message(plan: &Plan) -> Option<&str> {
    plan.events.iter().find_map(|event| match event {
        RolloutEvent::RollbackStarted(failure) => Some(failure.diagnostic.message.as_str()),
        _ => None,
    })
}

pub fn find_outcome(plan: &Plan) -> Option<&RolloutOutcome> {
    plan.events.iter().find_map(|event| match event {
        RolloutEvent::Finished { outcome, .. } => Some(outcome),
        _ => None,
    })
}

pub fn build_failure() -> RolloutFailure {
    Diagnostic::new("test failure").into()
}
