//! Checks that a `direct` service's launches and registrations are stored before they are sent.

use super::violations::record_violation;
use crate::model::api::{Item, RunTask};
use crate::model::{Scheduler, ServiceKey, Target, TargetGroupArn};
use crate::rollout::{Claim, ServiceRecord};
use crate::sim::state::{AccountState, Intent, Invariant};
use crate::store::{CLAIMS, decode_item};

/// Adds the intents in `item` to the log, if `item` is a claim.
pub fn observe_claim(account: &mut AccountState, item: &Item) {
    if account.checker.is_enabled
        && item.key.id.starts_with("claim#")
        && let Ok(claim) = decode_item::<Claim>(item)
    {
        account.checker.intent_log.record_claim(&item.key, &claim.value, account.now);
    }
}

fn has_stored_intent(account: &mut AccountState, service: &ServiceKey, intent: &Intent) -> bool {
    let key = CLAIMS.build_key(&service.cluster, &service.name);
    // The log is not part of a sandbox file, so it lacks the claims of earlier commands.
    if !account.checker.intent_log.has_claim(&key)
        && let Some(item) = account.table.items.get(&key).cloned()
    {
        observe_claim(account, &item);
    }
    account.checker.intent_log.has_intent(&key, intent)
}

/// Checks that the claim of `service` has contained the client token of `request`.
pub fn check_launch_intent(account: &mut AccountState, service: &ServiceKey, request: &RunTask) {
    let is_direct = |record: &ServiceRecord| record.scheduler == Scheduler::Direct;
    if account.get_record(service).is_some_and(is_direct)
        && !has_stored_intent(account, service, &Intent::Launch(request.token.clone()))
    {
        let detail = format!(
            "{service}: RunTask was sent with client token {}, which the claim has never contained",
            request.token
        );
        record_violation(account, Invariant::UnstoredIntent, detail);
    }
}

/// Checks that the claim of a `direct` service in target group `arn` has contained each of
/// `targets`. Any such service counts, because an address can pass to another service's task while
/// the request is in flight.
pub fn check_registration_intents(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    targets: &[Target],
) {
    let uses_group = |record: &&ServiceRecord| {
        let mut groups =
            record.revisions.iter().flat_map(|revision| revision.fields.list_target_groups());
        record.scheduler == Scheduler::Direct && groups.any(|group| group == arn)
    };
    let records = account
        .ground_truth
        .values()
        .filter_map(|service_ground_truth| service_ground_truth.record.as_deref());
    let services: Vec<_> = records.filter(uses_group).map(|record| record.key.clone()).collect();
    for target in targets.iter().filter(|_| !services.is_empty()) {
        let intent = Intent::Register(arn.clone(), target.clone());
        if !services.iter().any(|service| has_stored_intent(account, service, &intent)) {
            let detail = format!(
                "target {target} was registered in {}, but no claim has ever contained it",
                arn.get_name()
            );
            record_violation(account, Invariant::UnstoredIntent, detail);
        }
    }
}
