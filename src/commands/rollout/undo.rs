//! Selects the revision and the replica count that `undo` restores.

use crate::ecs_schema::compute_revision_id;
use crate::model::{Diagnostic, RevisionId, RolloutOutcome, RolloutTrigger, has_digest_conflict};
use crate::rollout::{Revision, RolloutState, ServiceRecord};

/// The fields common to the current `Rollout` and a `HistoryEntry`.
struct GenerationSummary<'a> {
    trigger: RolloutTrigger,
    revision: &'a RevisionId,
    replicas: Option<u32>,
    previous_replicas: Option<u32>,
    has_succeeded: bool,
    has_failed: bool,
}

/// Lists the generations of `record`, newest first.
fn list_generations(record: &ServiceRecord) -> Vec<GenerationSummary<'_>> {
    let rollout = &record.current_rollout;
    let current_generation = GenerationSummary {
        trigger: rollout.trigger,
        revision: &rollout.desired_state.revision,
        replicas: rollout.desired_state.replicas,
        previous_replicas: rollout.previous_replicas,
        has_succeeded: rollout.get_outcome() == Some(&RolloutOutcome::Succeeded),
        has_failed: matches!(rollout.state, RolloutState::RollingBack(_))
            || rollout.get_outcome().and_then(RolloutOutcome::get_failure).is_some(),
    };
    let earlier_generations = record.history.iter().rev().map(|entry| GenerationSummary {
        trigger: entry.trigger,
        revision: &entry.revision,
        replicas: entry.replicas,
        previous_replicas: entry.previous_replicas,
        has_succeeded: entry.outcome == RolloutOutcome::Succeeded,
        has_failed: entry.outcome.get_failure().is_some(),
    });
    [current_generation].into_iter().chain(earlier_generations).collect()
}

/// Whether two revisions differ at most by a restart that pulled the same images.
fn is_same_release(first_revision: &Revision, second_revision: &Revision) -> bool {
    let compute_id = |revision: &Revision| {
        let mut fields = revision.fields.clone();
        fields.hash_log_options();
        compute_revision_id(&revision.definition_hash, &fields, 0)
    };
    compute_id(first_revision) == compute_id(second_revision)
        && !has_digest_conflict(&first_revision.digests, &second_revision.digests)
}

/// Returns revision `number` or, if that is `None`, the last revision that was available before
/// `current_revision`.
pub fn select_revision<'a>(
    record: &'a ServiceRecord,
    current_revision: Option<&Revision>,
    number: Option<u32>,
) -> Result<&'a Revision, Diagnostic> {
    let key = &record.key;
    let history_hint = format!("`ecs-roll history {key}` lists the revisions");
    if let Some(number) = number {
        let revision_with_number =
            record.revisions.iter().find(|revision| revision.number == number);
        return revision_with_number.ok_or_else(|| {
            Diagnostic::from_invalid_input(format!("{key} has no revision {number}"))
                .with_hint(history_hint)
        });
    }
    let generations = list_generations(record);
    let is_current = |revision: &Revision| {
        current_revision.is_some_and(|current_revision| is_same_release(current_revision, revision))
    };
    let is_release = |generation: &&GenerationSummary| {
        generation.trigger != RolloutTrigger::Scale
            && (generation.trigger != RolloutTrigger::Restart || generation.has_failed)
    };
    if let Some(stable_revision) =
        record.get_stable_revision().filter(|stable_revision| is_current(stable_revision))
        && generations.iter().find(is_release).is_some_and(|release| release.has_failed)
    {
        return Err(Diagnostic::from_invalid_input(format!(
            "the last release of {key} failed and the service was rolled back to revision {}, so \
             there is no release to undo",
            stable_revision.number
        ))
        .with_hint(format!(
            "to replace revision {}, pass --to-revision N; {history_hint}",
            stable_revision.number
        )));
    }
    let has_been_available = |revision: &Revision| {
        let mut rollouts =
            generations.iter().filter(|generation| *generation.revision == revision.id).peekable();
        // A revision with no generation was imported from a running ECS service.
        rollouts.peek().is_none()
            || rollouts.any(|generation| generation.has_succeeded)
            || record
                .get_stable_revision()
                .is_some_and(|stable_revision| stable_revision.id == revision.id)
    };
    let mut candidate_revisions =
        record.get_stable_revision().into_iter().chain(record.revisions.iter().rev());
    candidate_revisions
        .find(|revision| !is_current(revision) && has_been_available(revision))
        .ok_or_else(|| {
            Diagnostic::from_invalid_input(format!(
                "{key} has no earlier revision that became available"
            ))
            .with_hint(history_hint)
        })
}

/// Returns the replica count from before the releases that a rollback to `target_revision`
/// reverts. The search stops at the first generation that shows a later scaling, so the result may
/// equal `live_count`.
pub fn select_replicas(record: &ServiceRecord, target_revision: &Revision, live_count: u32) -> u32 {
    let mut generations = list_generations(record);
    // The counts of a deleted service do not apply to the one that was created after it.
    let deletion_index =
        generations.iter().position(|generation| generation.trigger == RolloutTrigger::Delete);
    generations.truncate(deletion_index.unwrap_or(usize::MAX));
    generations.retain(|generation| !generation.has_failed);
    let is_target = |generation: &GenerationSummary| {
        *generation.revision == target_revision.id && generation.has_succeeded
    };
    // A revision that was deployed without ecs-roll has no generation to stop at.
    let has_target = generations.iter().any(is_target);
    let mut replica_count = live_count;
    for (index, generation) in
        generations.iter().enumerate().take_while(|(_, generation)| !is_target(generation))
    {
        let older_generations = generations.get(index + 1..).unwrap_or_default();
        let is_release = older_generations
            .first()
            .is_none_or(|previous_generation| previous_generation.revision != generation.revision)
            && !matches!(generation.trigger, RolloutTrigger::Restart | RolloutTrigger::Scale);
        if let Some(replicas) = generation.replicas {
            let find_last_successful_count = || {
                older_generations
                    .iter()
                    .find(|previous_generation| previous_generation.has_succeeded)?
                    .replicas
            };
            let previous_replicas = generation
                .previous_replicas
                .or_else(find_last_successful_count)
                .unwrap_or(replicas);
            if replicas != replica_count
                || generation.trigger == RolloutTrigger::Scale
                || (previous_replicas != replica_count && !is_release)
            {
                break;
            }
            replica_count = previous_replicas;
        }
        if is_release && !has_target {
            break;
        }
    }
    replica_count
}
