//! Builds records for unit tests.

use super::{
    DefinitionRef, RecordData, RequestMetadata, Revision, RolloutEvent, RolloutRequest,
    ServiceRecord, apply_events, create_record,
};
use crate::model::{
    RolloutOutcome, RolloutPolicy, RolloutTrigger, Scheduler, ServiceFields, ServiceKey,
    TaskDefinitionSummary, Time,
};

/// A revision whose task definition is `web:ID`.
pub fn build_revision(id: &str) -> Revision {
    let definition = DefinitionRef {
        arn: format!("web:{id}").into(),
        hash: id.to_owned(),
        summary: TaskDefinitionSummary::default(),
    };
    Revision::new(id.into(), definition, ServiceFields::default(), 0)
}

pub fn build_metadata(token: &str) -> RequestMetadata {
    RequestMetadata {
        token: token.into(),
        requested_by: "user".to_owned(),
        requested_at: Time::EPOCH,
        topic_arns: Vec::new(),
    }
}

/// An `apply` of 4 replicas of `revision_id` with the default policy. Its token is `apply-ID`.
pub fn build_request(scheduler: Scheduler, revision_id: &str) -> RolloutRequest {
    RolloutRequest {
        metadata: build_metadata(&format!("apply-{revision_id}")),
        trigger: RolloutTrigger::Apply,
        scheduler,
        revision: build_revision(revision_id),
        replicas: Some(4),
        policy: RolloutPolicy::default(),
        dependencies: Vec::new(),
        ignored_alarms: Vec::new(),
        baseline: None,
        deployed_digests: None,
    }
}

/// Service `prod/web` in generation 2, progressing from stable revision `r1` to `r2`.
pub fn build_record(scheduler: Scheduler) -> ServiceRecord {
    let record = create_record(ServiceKey::new("prod", "web"), build_request(scheduler, "r1"));
    let events = [
        RolloutEvent::from_outcome(RolloutOutcome::Succeeded),
        RolloutEvent::Requested(Box::new(build_request(scheduler, "r2"))),
    ];
    apply_events(&record, events, Time::EPOCH).unwrap().unwrap()
}

/// A copy of `record` with arbitrary changes, which bypass the state machine.
pub fn edit_record(
    record: &ServiceRecord,
    apply_edit: impl FnOnce(&mut RecordData),
) -> ServiceRecord {
    let mut record_data = record.clone().into_data();
    apply_edit(&mut record_data);
    ServiceRecord::from_data(record_data)
}
