//! The actions of the latest plan that no worker has taken. Each plan replaces all of them.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;

use crate::executor::Context;
use crate::inventory::{Launch, LaunchState, RegistrationAction, TaskInventory, TrafficSource};
use crate::model::{Capacity, IdempotencyToken, RevisionId, ServiceKey, TaskId};
use crate::planner::{
    Actions, DirectActions, LaunchPlan, Plan, PreDeployAction, RegistrationStep, ServiceMutation,
};
use crate::rollout::{LaunchIntent, RolloutEvent};

/// The steps that can share a call.
pub type RegistrationQueueKey = (RegistrationAction, TrafficSource);

#[derive(Default)]
pub struct PendingActions {
    /// The token and task count of each launch that may be sent: its intent is in the claim.
    launches: BTreeMap<Capacity, VecDeque<(IdempotencyToken, u32)>>,
    /// The tasks that the plan allows to launch, including those that have no intent yet.
    pending_launch_count: u32,
    registration_steps: BTreeMap<RegistrationQueueKey, VecDeque<RegistrationStep>>,
    address_lookups: Vec<RegistrationStep>,
    stops: VecDeque<TaskId>,
    mutation: Option<ServiceMutation>,
    events: Vec<RolloutEvent>,
    revision_to_pin: Option<RevisionId>,
    pending_dependency: Option<ServiceKey>,
    pre_deploy: Option<PreDeployAction>,
}

impl PendingActions {
    /// Moves the actions out of `plan`, and updates the launch intents and registrations in
    /// `tasks`.
    pub fn from_plan(
        cx: &Context,
        plan: &mut Plan,
        tasks: &mut TaskInventory,
        can_send_mutation: bool,
    ) -> PendingActions {
        let mut pending_actions = PendingActions {
            events: take(&mut plan.events),
            revision_to_pin: plan.revision_to_pin.take(),
            pending_dependency: plan.pending_dependency.take(),
            pre_deploy: plan.pre_deploy.take(),
            ..PendingActions::default()
        };
        match &mut plan.actions {
            Actions::Native(mutation) => {
                pending_actions.mutation = mutation.take().filter(|_| can_send_mutation)
            }
            Actions::Direct(actions) => {
                if remove_disowned_registrations(actions, tasks) {
                    plan.replan_at = cx.now();
                }
                pending_actions.add_launches(cx, take(&mut actions.launches), &mut tasks.launches);
                for step in actions.registration_steps.drain(..) {
                    let key = (step.action, step.traffic_source.clone());
                    pending_actions.registration_steps.entry(key).or_default().push_back(step);
                }
                pending_actions.address_lookups = take(&mut actions.address_lookups);
                pending_actions.stops = take(&mut actions.stops).into();
            }
        }
        pending_actions
    }

    /// Drops the unsent `launches` that `plan` does not retain, and drafts its new ones. A drafted
    /// launch becomes pending only in a later plan, after its intent has been persisted.
    fn add_launches(&mut self, cx: &Context, plan: LaunchPlan, launches: &mut Vec<Launch>) {
        launches.retain(|launch| {
            !launch.is_unsent() || plan.retained_tokens.contains(&launch.intent.token)
        });
        launches.extend(plan.drafts.into_iter().map(|draft| Launch {
            state: LaunchState::Drafted,
            intent: LaunchIntent {
                token: cx.generate_token(),
                revision: draft.revision,
                definition: draft.definition,
                count: draft.count,
                capacity: draft.placement.capacity,
                subnet: draft.placement.subnet,
                replicas: draft.replicas,
            },
        }));
        for Launch { intent, state } in launches.iter() {
            if *state == LaunchState::Persisted || plan.resend_tokens.contains(&intent.token) {
                let queue = self.launches.entry(intent.capacity.clone()).or_default();
                queue.push_back((intent.token.clone(), intent.count));
            }
        }
        self.pending_launch_count = plan.task_count;
    }

    pub fn has_pending_launches(&self) -> bool {
        self.pending_launch_count > 0
    }

    /// Whether the plan allows launches, and none of them has a persisted intent.
    pub fn is_blocked_on_intents(&self) -> bool {
        self.has_pending_launches() && self.launches.values().all(VecDeque::is_empty)
    }

    /// The pending launch count, divided evenly among the capacities.
    pub fn estimate_tasks_per_capacity(&self) -> u32 {
        self.pending_launch_count / self.launches.len().max(1) as u32
    }

    pub fn list_launch_capacities(&self) -> Vec<Capacity> {
        self.launches.keys().cloned().collect()
    }

    /// For each capacity with a launch: the next launch's task count, and the number of launches.
    pub fn iter_launch_queues(&self) -> impl Iterator<Item = (&Capacity, u32, usize)> {
        (self.launches.iter())
            .filter_map(|(capacity, queue)| Some((capacity, queue.front()?.1, queue.len())))
    }

    pub fn get_next_launch_size(&self, capacity: &Capacity) -> Option<u32> {
        self.launches.get(capacity)?.front().map(|(_, task_count)| *task_count)
    }

    /// Takes the first launch of exactly `task_count` tasks on `capacity`.
    pub fn take_launch(
        &mut self,
        capacity: &Capacity,
        task_count: u32,
    ) -> Option<IdempotencyToken> {
        let queue = self.launches.get_mut(capacity)?;
        let (token, _) = queue.remove(
            queue.iter().position(|(_, queued_task_count)| *queued_task_count == task_count)?,
        )?;
        self.pending_launch_count = self.pending_launch_count.saturating_sub(task_count);
        Some(token)
    }

    pub fn list_registration_queues(&self) -> Vec<RegistrationQueueKey> {
        self.registration_steps.keys().cloned().collect()
    }

    /// Each queue's key and length.
    pub fn iter_registration_queues(&self) -> impl Iterator<Item = (&RegistrationQueueKey, usize)> {
        self.registration_steps.iter().map(|(key, steps)| (key, steps.len()))
    }

    pub fn has_registration_steps(&self, key: &RegistrationQueueKey) -> bool {
        self.registration_steps.get(key).is_some_and(|steps| !steps.is_empty())
    }

    pub fn take_registration_steps(
        &mut self,
        key: &RegistrationQueueKey,
        max_count: usize,
    ) -> Vec<RegistrationStep> {
        let steps = self.registration_steps.get_mut(key);
        steps.map_or_else(Vec::new, |steps| steps.drain(..max_count.min(steps.len())).collect())
    }

    pub fn get_address_lookups(&self) -> &[RegistrationStep] {
        &self.address_lookups
    }

    pub fn count_stops(&self) -> usize {
        self.stops.len()
    }

    pub fn has_stops(&self) -> bool {
        !self.stops.is_empty()
    }

    pub fn take_stop(&mut self) -> Option<TaskId> {
        self.stops.pop_front()
    }

    pub fn get_mutation(&self) -> Option<&ServiceMutation> {
        self.mutation.as_ref()
    }

    pub fn take_mutation_if(
        &mut self,
        predicate: impl FnOnce(&mut ServiceMutation) -> bool,
    ) -> Option<ServiceMutation> {
        self.mutation.take_if(predicate)
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn get_events(&self) -> &[RolloutEvent] {
        &self.events
    }

    pub fn clear_events(&mut self) {
        self.events.clear();
    }

    pub fn get_revision_to_pin(&self) -> Option<&RevisionId> {
        self.revision_to_pin.as_ref()
    }

    pub fn get_pending_dependency(&self) -> Option<&ServiceKey> {
        self.pending_dependency.as_ref()
    }

    pub fn get_pre_deploy_action(&self) -> Option<&PreDeployAction> {
        self.pre_deploy.as_ref()
    }
}

/// Removes the registrations whose address belongs to another task. Returns whether there were any.
fn remove_disowned_registrations(actions: &DirectActions, tasks: &mut TaskInventory) -> bool {
    let mut has_removed = false;
    // In reverse, so that a removal does not shift a later index.
    for (task_id, index) in actions.disowned_registrations.iter().rev() {
        if let Some(tracked_task) = tasks.tasks.get_mut(task_id)
            && *index < tracked_task.registrations.len()
        {
            tracked_task.registrations.remove(*index);
            has_removed = true;
        }
    }
    has_removed
}
