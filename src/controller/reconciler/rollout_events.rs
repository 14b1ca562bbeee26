//! Derives progress events from two versions of a record.

use std::mem::discriminant;

use crate::executor::Context;
use crate::model::Event;
use crate::rollout::{Rollout, RolloutState, ServiceRecord};

/// Emits the events for the transition from `previous_rollout` to the current rollout of `record`.
pub fn emit_rollout_events(
    cx: &Context,
    previous_rollout: Option<&Rollout>,
    record: &ServiceRecord,
) {
    let (service, rollout) = (record.key.clone(), &record.current_rollout);
    let revision = record.find_revision(&rollout.desired_state.revision);
    let revision = revision.map_or(0, |revision| revision.number);
    let previous_rollout = previous_rollout
        .filter(|previous_rollout| previous_rollout.generation == rollout.generation);
    if previous_rollout.is_none() && rollout.get_outcome().is_none() {
        let (service, trigger) = (service.clone(), rollout.trigger);
        cx.emit_event(Event::RolloutStarted { service, trigger, revision });
    }
    if previous_rollout.is_some_and(|previous_rollout| {
        discriminant(&previous_rollout.state) == discriminant(&rollout.state)
    }) {
        return;
    }
    match &rollout.state {
        RolloutState::RollingBack(failure) => cx
            .emit_event(Event::RollbackStarted { service, diagnostic: failure.diagnostic.clone() }),
        RolloutState::Finished { outcome, timestamp: finished_at }
            if previous_rollout.is_some() =>
        {
            let (outcome, elapsed) = (outcome.clone(), *finished_at - rollout.started_at);
            cx.emit_event(Event::RolloutFinished { service, revision, outcome, elapsed });
        }
        RolloutState::Progressing | RolloutState::Finished { .. } => {}
    }
}
