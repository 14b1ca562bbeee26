//! Checks that a client changes only its own targets and Cloud Map instances.

use super::violations::{get_observation_cutoff, record_violation};
use crate::model::{RegistryArn, Target, TargetGroupArn, TargetHealth};
use crate::sim::state::{AccountState, Invariant, Owner, SimInstance};

/// A target belongs to the task at its address or, without such a task, to its registration's
/// owner.
pub fn check_target_ownership(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    target: &Target,
    verb: &str,
) {
    let registration =
        account.load_balancing.target_groups.get(arn).and_then(|group| group.targets.get(target));
    let active_registration =
        registration.filter(|sim_target| sim_target.health != TargetHealth::Draining);
    let is_unowned = match (
        active_registration.map(|sim_target| sim_target.owner),
        account.find_task_at(target).map(|task| task.owner),
    ) {
        (_, Some(Owner::Client)) | (Some(Owner::Client), _) => false,
        (Some(Owner::Other), _) => true,
        (None, task_owner) => task_owner.is_some() && verb == "registered",
    };
    // A client cannot observe that another user registered an already registered target.
    let is_unobserved = active_registration
        .is_some_and(|sim_target| sim_target.taken_over_at >= get_observation_cutoff(account));
    if is_unowned && !is_unobserved {
        record_violation(
            account,
            Invariant::Ownership,
            format!("target {target} of {} was {verb}", arn.get_name()),
        );
    }
}

pub fn check_instance_ownership(
    account: &mut AccountState,
    service_arn: &RegistryArn,
    sim_instance: &SimInstance,
    requester: Owner,
) {
    if requester == Owner::Client && sim_instance.owner != Owner::Client {
        record_violation(
            account,
            Invariant::Ownership,
            format!("instance {} of {service_arn} was changed", sim_instance.instance.id),
        );
    }
}
