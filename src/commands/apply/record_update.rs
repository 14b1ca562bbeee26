//! Translates an intent into rollout events, and applies them to the service record.

use super::intent::ServiceIntent;
use crate::commands::action::Action;
use crate::commands::generation::create_revision;
use crate::commands::log_options::LogOptionStore;
use crate::commands::records::filter_undeleted;
use crate::model::{DefinitionArn, RolloutOutcome, RolloutTrigger};
use crate::rollout::{
    DefinitionRef, DependencyRef, RejectedEvent, RequestMetadata, Revision, RolloutEvent,
    RolloutRequest, ServiceRecord, SyncedManifest, apply_events, create_record,
};

/// The values that submission resolves for an intent before it writes the record.
pub struct RequestInputs<'a> {
    pub metadata: &'a RequestMetadata,
    /// The registered task definition. `None` if the action is `NoChange`.
    pub definition: Option<DefinitionRef>,
    /// The task definition pinned to the digests of `ServiceIntent::moved_tags`.
    pub pinned_definition: Option<DefinitionArn>,
    pub log_options: LogOptionStore,
    pub dependencies: Vec<DependencyRef>,
    pub synced_manifest: Option<&'a SyncedManifest>,
}

/// Returns the record to write for `intent`, or `None` if `stored_record` needs no change.
pub fn compute_requested_record(
    intent: &ServiceIntent,
    inputs: &RequestInputs,
    stored_record: Option<&ServiceRecord>,
) -> Result<Option<ServiceRecord>, RejectedEvent> {
    let (spec, metadata) = (&intent.spec, inputs.metadata);
    if stored_record.is_some_and(|record| record.find_generation(&metadata.token).is_some()) {
        return Ok(None);
    }
    // Another process may have started a generation since the preflight read the record.
    let is_unchanged_since_preflight = stored_record
        .map(|record| &record.current_rollout.request_token)
        == intent.get_record().map(|record| &record.current_rollout.request_token);
    let action = match (intent.compute_action(stored_record), intent.action) {
        (Action::NoChange, Action::Resume) if is_unchanged_since_preflight => Action::Resume,
        (Action::NoChange, preflight_action)
            if preflight_action != Action::NoChange || !is_unchanged_since_preflight =>
        {
            Action::Repair
        }
        (action, _) => action,
    };
    let mut events = Vec::new();
    let created_record;
    let record = match (action, stored_record) {
        (Action::Resume, Some(record)) => {
            // A pending dependency may have failed and been applied again as a new generation.
            if is_unchanged_since_preflight {
                events.push(RolloutEvent::DependenciesChanged(inputs.dependencies.clone()));
            }
            record
        }
        (Action::NoChange, Some(record)) if is_live_state_recorded(intent, record) => record,
        _ => {
            let Some(request) = build_request(intent, inputs, stored_record, action) else {
                return Ok(None);
            };
            let record = match stored_record {
                Some(record) => {
                    events.push(RolloutEvent::Requested(Box::new(request)));
                    record
                }
                None => {
                    created_record = create_record(spec.key.clone(), request);
                    &created_record
                }
            };
            if action == Action::NoChange {
                events.push(RolloutEvent::from_outcome(RolloutOutcome::Succeeded));
            }
            record
        }
    };
    events.push(RolloutEvent::LabelsChanged(spec.labels.clone()));
    events.extend(inputs.synced_manifest.cloned().map(RolloutEvent::ManifestSynced));
    events.push(inputs.log_options.to_event());
    let updated_record = apply_events(record, events, metadata.requested_at)?;
    Ok(updated_record.or_else(|| stored_record.is_none().then(|| record.clone())))
}

/// Whether `record` describes the ECS service of `intent`. Another tool may have deployed the
/// requested state without updating the record.
fn is_live_state_recorded(intent: &ServiceIntent, record: &ServiceRecord) -> bool {
    let Some(live_service) = intent.get_live_service() else { return true };
    let desired_state = filter_undeleted(Some(record)).and_then(ServiceRecord::get_desired_state);
    desired_state.is_some_and(|desired_state| {
        desired_state.revision == live_service.build_revision(Some(record)).id
            && desired_state.policy == intent.spec.policy
            && desired_state.replicas.zip(intent.spec.replicas).is_none_or(
                |(recorded_replicas, requested_replicas)| recorded_replicas == requested_replicas,
            )
    })
}

/// `None` if neither `inputs` nor `record` has a task definition for `intent`.
fn build_request(
    intent: &ServiceIntent,
    inputs: &RequestInputs,
    record: Option<&ServiceRecord>,
    action: Action,
) -> Option<RolloutRequest> {
    let spec = &intent.spec;
    let find_recorded_definition = || {
        let mut revisions = record?.revisions.iter().rev();
        let revision =
            revisions.find(|revision| revision.definition_hash == intent.definition_hash);
        revision.map(Revision::to_definition_ref)
    };
    let mut revision = match intent.get_live_service() {
        Some(live_service) if action != Action::Update => {
            Revision { fields: intent.get_merged_fields(), ..live_service.build_revision(record) }
        }
        _ => create_revision(
            inputs.definition.clone().or_else(find_recorded_definition)?,
            intent.get_merged_fields(),
            intent.compute_restart_count(record),
        ),
    };
    let moved_tags = intent.moved_tags.as_ref();
    if let Some((moved_tags, pinned_arn)) = moved_tags.zip(inputs.pinned_definition.clone()) {
        revision.digests = moved_tags.requested_digests.clone();
        revision.set_pinned_definition(pinned_arn, spec.scheduler);
    }
    let replicas = intent.live_state.resolve_replicas(spec, record);
    Some(RolloutRequest {
        metadata: inputs.metadata.clone(),
        trigger: RolloutTrigger::Apply,
        scheduler: spec.scheduler,
        revision,
        replicas,
        policy: spec.policy.clone(),
        dependencies: inputs.dependencies.clone(),
        ignored_alarms: intent.firing_alarms.clone(),
        baseline: intent.live_state.build_baseline(record, replicas),
        deployed_digests: moved_tags.zip(intent.find_deployed_revision()).map(
            |(moved_tags, deployed_revision)| {
                (deployed_revision.id.clone(), moved_tags.deployed_digests.clone())
            },
        ),
    })
}
