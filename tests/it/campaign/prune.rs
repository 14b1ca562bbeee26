//! `--prune`: a service is renamed, and `apply` deletes the service with the old name.

use ecs_roll::model::RolloutTrigger;

use super::campaign_run::{CampaignRun, CheckResult, Rename};
use super::oracle::has_requested_deletion;
use super::service_set::draw_choice;

/// Renames the last service, which no other service depends on. Every later `apply` prunes.
pub fn rename_service(run: &mut CampaignRun) -> Option<()> {
    // Both services run concurrently for a time, and `check_prune_order` treats any deletion as
    // a prune.
    let can_rename = run.rename.is_none()
        && !run.has_lost_state
        && !run.service_set.has_tight_quota
        && !has_requested_deletion(run);
    let index = can_rename.then(|| run.service_set.services.len() - 1)?;
    let service = &mut run.service_set.services[index];
    let old_key = service.key.clone();
    service.set_name(&format!("{}2", old_key.name));
    run.rename =
        Some(Rename { old_key, new_key: service.key.clone(), has_replacement_served: false });
    let image_name = draw_choice(&mut run.rng, &["app", "app", "crash"]);
    run.start_release(index, image_name);
    Some(())
}

/// Checks that the old service is deleted only after the new service has served.
pub fn check_prune_order(run: &mut CampaignRun) -> CheckResult {
    let Some(Rename { old_key, new_key, has_replacement_served }) = &mut run.rename else {
        return Ok(());
    };
    let account = &run.simulation.account;
    // A later request can record a `native` rollout as finished without setting
    // `has_been_available`.
    *has_replacement_served |= account.is_fully_served(new_key)
        || account
            .get_record(new_key)
            .is_some_and(|record| record.current_rollout.has_been_available);
    let is_pruned = account
        .get_record(old_key)
        .is_some_and(|record| record.current_rollout.trigger == RolloutTrigger::Delete);
    match is_pruned && !*has_replacement_served {
        true => Err(format!("early prune: {old_key} was deleted before {new_key} served")),
        false => Ok(()),
    }
}
