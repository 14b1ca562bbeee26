//! Fails a rollout when an alarm in `rollbackOnAlarms` fires or is deleted.

use super::status::GateStatus;
use crate::model::{Alarm, Diagnostic, RolloutTrigger, WaitReason};
use crate::planner::input::PlanningInput;
use crate::rollout::{RolloutEvent, ServiceRecord};

/// Whether `rollbackOnAlarms` applies to the current rollout of `record`.
pub fn is_monitoring_alarms(record: &ServiceRecord) -> bool {
    let rollout = &record.current_rollout;
    record.is_new_release()
        && rollout.trigger != RolloutTrigger::Undo
        && !rollout.desired_state.policy.rollback_on_alarms.is_empty()
}

/// Waits for the first DescribeAlarms response. Fails if an alarm is missing, or is firing and not in
/// `ignored_alarms`.
pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    let rollout = &input.record.current_rollout;
    if !is_monitoring_alarms(input.record) {
        return GateStatus::Pass;
    }
    let wait_reason = WaitReason::Inventory;
    let Some(observed_alarms) = get_observed_alarms(input) else {
        return GateStatus::Wait(wait_reason);
    };
    let message = rollout.desired_state.policy.rollback_on_alarms.iter().find_map(|alarm_name| {
        match observed_alarms.iter().find(|alarm| alarm.name == *alarm_name) {
            None => Some(format!(
                "CloudWatch alarm {alarm_name} in `spec.rollbackOnAlarms` was not found"
            )),
            Some(alarm) if alarm.is_firing && !rollout.ignored_alarms.contains(alarm_name) => {
                Some(format!("alarm {alarm_name} is firing: {}", alarm.reason))
            }
            Some(_) => None,
        }
    });
    // The new revision cannot have caused an alarm before its first task is launched.
    match message.filter(|_| input.has_launched()) {
        Some(message) => GateStatus::Fail { failure: Diagnostic::new(message).into(), wait_reason },
        None => GateStatus::Pass,
    }
}

/// Returns `AlarmsRecovered` for the `ignored_alarms` that stopped firing. If one of them fires again,
/// the rollout fails.
pub fn find_event(input: &PlanningInput) -> Option<RolloutEvent> {
    let recovered_names: Vec<String> = (get_observed_alarms(input)?.iter())
        .filter(|alarm| {
            !alarm.is_firing && input.record.current_rollout.ignored_alarms.contains(&alarm.name)
        })
        .map(|alarm| alarm.name.clone())
        .collect();
    (!recovered_names.is_empty()).then_some(RolloutEvent::AlarmsRecovered(recovered_names))
}

/// Returns a note for each alarm that could not have detected a failure of this rollout.
pub fn list_unverified_alarm_notes(input: &PlanningInput) -> Vec<String> {
    let notes = get_observed_alarms(input).into_iter().flatten().filter_map(|alarm| {
        let condition = match alarm {
            Alarm { is_firing: true, .. } => "was already firing before the rollout",
            Alarm { has_no_data: true, .. } => "had no data at the end of the bake",
            _ => return None,
        };
        Some(format!("alarm {} {condition}, so the alarm did not verify this revision", alarm.name))
    });
    notes.collect()
}

fn get_observed_alarms<'a>(input: &PlanningInput<'a>) -> Option<&'a [Alarm]> {
    let (observed_alarms, _) = input.observations.alarms.as_ref()?;
    is_monitoring_alarms(input.record).then_some(observed_alarms)
}
