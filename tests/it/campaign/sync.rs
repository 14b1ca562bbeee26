//! Manifest sync: commits reach the controllers' paths, and some checkouts miss a commit.

use ecs_roll::model::{AccountSpec, ServiceKey, Time};
use itertools::Itertools;

use super::campaign_run::{CampaignRun, CheckResult};
use super::service_set::{draw_bool, draw_choice};

/// Changes every service's image, so no commit is a revert and no fingerprint repeats.
pub fn push_commit(run: &mut CampaignRun) {
    if !run.has_controller() {
        run.start_controller();
    }
    for index in 0..run.service_set.services.len() {
        run.release_count += 1;
        let image_name = draw_choice(&mut run.rng, &["app", "app", "app", "crash"]);
        run.service_set.services[index].image = format!("{image_name}:{}", run.release_count);
    }
    let head = run.service_set.load_manifests();
    run.simulation.account.provision_resources(&head.services, &AccountSpec::default());
    for checkout in &run.repository.checkouts {
        if draw_bool(&mut run.rng, 75) {
            let _ = checkout.unbounded_send(head.clone());
        }
    }
    run.repository.head = Some(head);
}

/// Returns whether a controller has applied a manifest of service `key` at or after `time`.
pub fn has_synced_since(run: &CampaignRun, key: &ServiceKey, time: Time) -> bool {
    let history =
        run.simulation.account.get_record(key).and_then(|record| record.sync_history.as_ref());
    history
        .and_then(|history| history.entries.last())
        .is_some_and(|last_entry| last_entry.applied_at >= time)
}

/// Checks that no controller reapplies a commit after a later commit.
pub fn check_sync_order(run: &mut CampaignRun) -> CheckResult {
    for service in run
        .service_set
        .services
        .iter()
        .filter(|_| run.repository.head.is_some() && !run.has_lost_state)
    {
        let record = run.simulation.account.get_record(&service.key);
        let Some(fingerprint) = record.and_then(|record| record.synced_fingerprint.as_ref()) else {
            continue;
        };
        let synced_fingerprints =
            run.repository.synced_fingerprints.entry(service.key.clone()).or_default();
        if synced_fingerprints.last() != Some(fingerprint) {
            synced_fingerprints.push(fingerprint.clone());
            if !synced_fingerprints.iter().all_unique() {
                return Err(format!(
                    "outdated sync: {} returned to an earlier commit",
                    service.key
                ));
            }
        }
    }
    Ok(())
}
