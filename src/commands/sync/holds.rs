//! Detects manifest changes that may be unintended, which a controller does not apply. A held
//! service is still reconciled to its last applied state.

use itertools::Itertools;

use super::observations::{Checkout, FingerprintHistory};
use crate::commands::action::RequestedState;
use crate::commands::apply::check_dropped_registrations;
use crate::commands::live_state::LiveState;
use crate::ecs_schema::hash_definition;
use crate::model::{Diagnostic, ServiceSpec, timing};
use crate::rollout::{ManifestOrigin, ServiceRecord, SyncEntry};
use crate::store::fingerprint_v1::compute_fingerprint;

const OVERRIDE_HINT: &str = "if the change is intended, run `ecs-roll apply` with these manifests";

/// Returns the reason not to apply `spec`, whose fingerprint differs from the recorded one, or
/// `None` to apply it.
pub fn find_hold_reason(
    spec: &ServiceSpec,
    record: &ServiceRecord,
    checkout: &Checkout,
    fingerprint_history: &FingerprintHistory,
) -> Option<Diagnostic> {
    let manifest = checkout.get_manifest(&spec.key)?;
    // `spec` is compared without its derived fields, because those depend on the live ECS service.
    let definition_hash = &hash_definition(&spec.task_definition);
    let requested_state = RequestedState { spec, definition_hash, moved_digests: None };
    let live_state = LiveState::new(spec.scheduler);
    let desired_state = &record.current_rollout.desired_state;
    let is_same_count = spec.replicas.zip(desired_state.replicas).is_none_or(
        |(requested_replicas, recorded_replicas)| requested_replicas == recorded_replicas,
    );
    let is_desired_revision =
        live_state.is_requested_revision(requested_state, record, &desired_state.revision);
    if is_desired_revision
        && is_same_count
        && desired_state.policy == spec.policy
        && !record.is_deleted()
    {
        return None;
    }
    let is_earlier_revision = !is_desired_revision
        && record.revisions.iter().any(|revision| {
            live_state.is_requested_revision(requested_state, record, &revision.id)
        });
    let history = record.sync_history.as_ref();
    let applied_entries = history.map_or(&[][..], |history| &history.entries);
    let observed_entries = fingerprint_history.get_entries(&spec.key);

    let source = checkout.manifests.sources.get(&spec.key);
    let unmerged_spec = source.and_then(|source| source.spec_by_replacement.as_ref());
    let reason = if let Some(missing_defaults) =
        history.and_then(|history| find_missing_defaults(&history.origin, &manifest.origin))
    {
        format!(
            "the `Defaults` in {missing_defaults} no longer applies to the service, whose \
             own manifest has not changed"
        )
    } else if history.is_none()
        && unmerged_spec
            .is_some_and(|spec| Some(compute_fingerprint(spec)) == record.synced_fingerprint)
    {
        "the service would change only because `Defaults` containers and task definition \
         fields are now merged; the ecs-roll version that last synced it ignored them"
            .to_owned()
    } else if is_outdated(
        record.synced_fingerprint.as_deref(),
        applied_entries,
        observed_entries,
        is_earlier_revision,
    ) {
        "the manifest at this controller's path is older than the applied one, and the \
         controller observed no revert"
            .to_owned()
    } else {
        return check_dropped_registrations(spec, Some(record)).err();
    };
    Some(Diagnostic::from_invalid_input(reason).with_hint(OVERRIDE_HINT))
}

/// Returns a `Defaults` document of `applied_origin` that `current_origin` lacks, if the service's
/// own document is unchanged.
fn find_missing_defaults<'a>(
    applied_origin: &'a ManifestOrigin,
    current_origin: &ManifestOrigin,
) -> Option<&'a String> {
    let remaining_counts = current_origin.defaults.iter().counts();
    let is_missing = |id: &&String| {
        remaining_counts.get(id).copied().unwrap_or(0)
            < applied_origin.defaults.iter().filter(|other_id| other_id == id).count()
    };
    applied_origin
        .defaults
        .iter()
        .find(is_missing)
        .filter(|_| applied_origin.manifest_hash == current_origin.manifest_hash)
}

/// Whether the last fingerprint of `observed_history` comes from a checkout older than
/// `synced_fingerprint`, the last of `applied_history`, rather than from a later change.
fn is_outdated(
    synced_fingerprint: Option<&str>,
    applied_history: &[SyncEntry],
    observed_history: &[SyncEntry],
    is_earlier_revision: bool,
) -> bool {
    let Some(((candidate, earlier_entries), synced_fingerprint)) =
        observed_history.split_last().zip(synced_fingerprint)
    else {
        return false;
    };
    let applied_index =
        applied_history.iter().rposition(|entry| entry.fingerprint == candidate.fingerprint);
    match earlier_entries.iter().rfind(|entry| entry.fingerprint == synced_fingerprint) {
        // After manifests A, B and a revert to A, a lagging checkout also changes from A to B. It
        // differs from a new change in that its A was observed before B was applied.
        Some(observation) => applied_index
            .and_then(|applied_index| applied_history.get(..=applied_index)?.split_last())
            .is_some_and(|(candidate, older_entries)| {
                observation.applied_at < candidate.applied_at
                    && older_entries.iter().any(|entry| entry.fingerprint == synced_fingerprint)
            }),
        None => {
            applied_index.is_some()
                || is_earlier_revision
                || applied_history.last().is_some_and(|last_entry| {
                    candidate.applied_at < last_entry.applied_at + timing::CLOCK_TOLERANCE
                })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Time, seconds};

    /// `a1 b5` is fingerprint `a` at 1 s, and then `b` at 5 s.
    fn parse_entries(history_notation: &str) -> Vec<SyncEntry> {
        let parse_entry = |word: &str| SyncEntry {
            fingerprint: word[..1].to_owned(),
            applied_at: Time::EPOCH + seconds(word[1..].parse().unwrap()),
        };
        history_notation.split(' ').map(parse_entry).collect()
    }

    #[test]
    fn distinguishes_lagging_checkout_from_revert() {
        for (applied_history, observed_history, expected) in [
            ("a1 b5", "a0", true),
            ("a1 b5", "a9", true),
            ("a1 b5 c8", "a0 b9", true),
            ("a1 b5 a8", "a0 b4", true),
            ("a1 c5", "a0 b3", true),
            ("a1 b5", "a0 b4 a9", false),
            ("a1 b5", "a0 b2 a3", false),
            ("a1 b5 a8", "a0 b4 a7 b9", false),
            ("a1 b5", "b7 a9", false),
            ("a1 b5", "c9", false),
            ("a1 b5", "a0 c9", false),
        ] {
            let (applied_entries, observed_entries) =
                (parse_entries(applied_history), parse_entries(observed_history));
            let synced_fingerprint =
                applied_entries.last().map(|last_entry| last_entry.fingerprint.as_str());
            assert_eq!(
                is_outdated(synced_fingerprint, &applied_entries, &observed_entries, false),
                expected,
                "{applied_history} / {observed_history}"
            );
        }
    }
}
