//! The output of one plan.

use super::actions::{Actions, LaunchPlan, PreDeployAction};
use crate::inventory::{QuotaConsumer, QuotaKey, QuotaUsage, Usage};
use crate::model::{Diagnostic, Phase, RevisionId, ServiceKey, TaskCounts, Time, WaitReason};
use crate::rollout::RolloutEvent;

/// The events to commit, the calls to send and the status of one service.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Committed in one write, conditional on the record version that the plan was computed from.
    pub events: Vec<RolloutEvent>,
    pub actions: Actions,
    /// The revision whose pinned task definition must be registered.
    pub revision_to_pin: Option<RevisionId>,
    /// The `dependsOn` service whose record must be watched.
    pub pending_dependency: Option<ServiceKey>,
    pub pre_deploy: Option<PreDeployAction>,
    /// An error that cannot fail the rollout, because the rollout has finished.
    pub warning: Option<Diagnostic>,
    /// The quota that blocks further launches.
    pub exhausted_quota: Option<QuotaKey>,
    pub phase: Phase,
    pub replicas: u32,
    pub counts: TaskCounts,
    pub wait_reason: Option<WaitReason>,
    /// Every new task has been available, and every old task is draining.
    pub is_only_draining: bool,
    /// There are tasks to launch, no task is starting, and at most `replicas` tasks are in service.
    pub is_only_launching: bool,
    /// Task losses have taken the service below `min_available`, and replacements remain to be launched.
    pub is_below_min_available: bool,
    /// When the plan changes even without a new observation.
    pub replan_at: Time,
    /// The quota usage of the service's tasks and of its planned launches.
    pub(super) usage: Usage,
    /// Whether `wait_reason` suspends the progress deadline.
    pub(super) is_deadline_suspended: bool,
    /// Whether another service's rollout will release part of `exhausted_quota`.
    pub(super) is_waiting_for_other_rollout: bool,
    /// The measured quotas that the rollout uses. `None` unless it is progressing and will release quota.
    pub(super) active_measured_quotas: Option<Vec<QuotaKey>>,
}

impl Plan {
    pub(super) fn new(replicas: u32, actions: Actions) -> Plan {
        Plan {
            events: Vec::new(),
            actions,
            revision_to_pin: None,
            pending_dependency: None,
            pre_deploy: None,
            warning: None,
            exhausted_quota: None,
            phase: Phase::Rolling,
            replicas,
            counts: TaskCounts::default(),
            wait_reason: None,
            is_only_draining: false,
            is_only_launching: false,
            is_below_min_available: false,
            replan_at: Time::NEVER,
            usage: Usage::new(),
            is_deadline_suspended: false,
            is_waiting_for_other_rollout: false,
            active_measured_quotas: None,
        }
    }

    /// Whether the service is in the steady state, blocked by a gate, or only waiting for targets to
    /// drain. An idle service can be polled at the idle intervals.
    pub fn is_idle(&self) -> bool {
        let is_blocked = matches!(
            self.wait_reason,
            Some(
                WaitReason::Paused
                    | WaitReason::Canary { .. }
                    | WaitReason::Dependency { .. }
                    | WaitReason::PreDeploy { .. }
                    | WaitReason::Bake { .. }
                    | WaitReason::UnrecordedTasks { .. }
            )
        );
        self.phase.is_steady_state()
            || is_blocked
            || (self.is_only_draining && self.exhausted_quota.is_none())
    }

    /// Moves the plan's quota usage into `quota_usage`, where the plans of other services read it.
    pub fn publish_usage(&mut self, service: &ServiceKey, quota_usage: &mut QuotaUsage) {
        let consumer = match self.actions {
            Actions::Direct(_) => QuotaConsumer::Service(service.clone()),
            Actions::Native(_) => QuotaConsumer::Surge(service.clone()),
        };
        quota_usage.set_usage(&consumer, std::mem::take(&mut self.usage));
        match self.active_measured_quotas.take() {
            Some(measured_quotas) => quota_usage.set_active_rollout(service, measured_quotas),
            None => quota_usage.remove_active_rollout(service),
        }
    }

    /// Sets `replan_at` to `time`, unless it is already earlier.
    pub(super) fn schedule_replan(&mut self, time: Time) {
        self.replan_at = self.replan_at.min(time);
    }

    /// Sets `wait_reason`, and suspends the progress deadline.
    pub(super) fn suspend_deadline(&mut self, wait_reason: WaitReason) {
        self.wait_reason = Some(wait_reason);
        self.is_deadline_suspended = true;
    }

    pub(super) fn has_desired_state_change(&self) -> bool {
        self.events.iter().any(RolloutEvent::is_desired_state_change)
    }

    /// Removes the writes that lead to the current desired state, which `events` are about to replace.
    pub(super) fn cancel_actions(&mut self) {
        self.revision_to_pin = None;
        match &mut self.actions {
            Actions::Direct(actions) => {
                actions.launches = LaunchPlan::default();
                actions.registration_steps.clear();
                actions.stops.clear();
            }
            Actions::Native(mutation) => *mutation = None,
        }
    }
}
