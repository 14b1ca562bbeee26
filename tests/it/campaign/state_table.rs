//! Faults in the state table: a restore, a deletion, and items that cannot be decoded.

use ecs_roll::model::{Time, seconds};

use super::campaign_run::CampaignRun;
use super::oracle::MAX_REQUEST_DELAY;
use super::service_set::draw_choice;
use crate::scenarios::corrupt_items::build_corrupt_items;

/// Tasks can be identified only by the manifest that deployed them, so their service must still
/// have the same name and traffic sources.
fn can_recover_from_state_loss(run: &CampaignRun) -> bool {
    run.rename.is_none() && !run.has_changed_registrations
}

pub fn back_up_table(run: &mut CampaignRun) {
    run.backup = run.simulation.account.iter_items().cloned().collect();
}

/// Kills every process first, because a restore replaces the table.
pub fn restore_table(run: &mut CampaignRun) -> Option<()> {
    can_recover_from_state_loss(run).then_some(())?;
    run.retry_at = Time::NEVER;
    run.list_running_processes().into_iter().for_each(|pid| run.simulation.kill_process(pid));
    run.simulation.run_for(MAX_REQUEST_DELAY + seconds(1));
    run.simulation.account.restore_table(&run.backup);
    run.has_lost_state = true;
    run.start_controller();
    Some(())
}

pub fn delete_table(run: &mut CampaignRun) -> Option<()> {
    can_recover_from_state_loss(run).then_some(())?;
    run.simulation.account.delete_table();
    run.has_lost_state = true;
    Some(())
}

/// Corrupts an item that is not a record or a claim of one of the services.
pub fn corrupt_item(run: &mut CampaignRun) -> Option<()> {
    let account = &mut run.simulation.account;
    let coordination_ids = account
        .iter_items()
        .map(|item| item.key.id.as_str())
        .filter(|id| id.starts_with("bulletin#"));
    let ids: Vec<_> =
        coordination_ids.chain(["bulletin#x", "service#other", "claim#other"]).collect();
    let id = draw_choice(&mut run.rng, &ids).to_owned();
    account.iter_items().next()?;
    account.add_item(draw_choice(&mut run.rng, &build_corrupt_items(&id)));
    Some(())
}
