//! Stores Service Connect log options in task definitions, so that a record holds only their
//! hashes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::definitions::{DefinitionRegistrar, describe_definition};
use crate::controller::Controller;
use crate::executor::Context;
use crate::model::{DefinitionArn, Diagnostic, LogOptions, ServiceFields, ServiceKey};
use crate::rollout::{RolloutEvent, ServiceRecord};
use crate::store::HASHED_LOG_OPTIONS_FORMAT;

/// Maps `LogOptions::compute_id` to the task definition that stores those options.
#[derive(Default)]
pub struct LogOptionStore(BTreeMap<String, DefinitionArn>);

/// The distinct unhashed log options in `fields` and in the revisions of `record`.
pub fn find_plaintext_log_options<'a>(
    fields: impl IntoIterator<Item = &'a ServiceFields>,
    record: Option<&'a ServiceRecord>,
) -> Vec<LogOptions> {
    let recorded_fields =
        record.into_iter().flat_map(|record| &record.revisions).map(|revision| &revision.fields);
    let options =
        fields.into_iter().chain(recorded_fields).filter_map(ServiceFields::get_log_options);
    options.filter(|options| !options.is_hashed()).unique_by(LogOptions::compute_id).collect()
}

/// Rejects `options` while a live controller cannot read `HASHED_LOG_OPTIONS_FORMAT`, because that
/// controller would send the hashes to ECS.
pub fn check_controller_format(
    controller: &Controller,
    key: &ServiceKey,
    options: &[LogOptions],
) -> Result<(), Diagnostic> {
    match controller.find_outdated_controller(&key.cluster, HASHED_LOG_OPTIONS_FORMAT) {
        Some(process) if !options.is_empty() => Err(Diagnostic::from_invalid_input(format!(
            "{key} has Service Connect log options, which are stored in state table format \
             {HASHED_LOG_OPTIONS_FORMAT}, and {process} cannot read that format"
        ))
        .with_hint(format!("upgrade the controllers of cluster {} first", key.cluster))),
        _ => Ok(()),
    }
}

impl LogOptionStore {
    /// Registers a labelled copy of `template` for each of `options` that `record` has no task
    /// definition for. It is a full copy, so that the family's latest revision can still run the
    /// service.
    pub async fn register_definitions(
        cx: &Context,
        options: &[LogOptions],
        record: Option<&ServiceRecord>,
        template: &DefinitionArn,
    ) -> Result<LogOptionStore, Diagnostic> {
        let mut store = LogOptionStore::default();
        for options in options {
            let id = options.compute_id();
            let recorded_arn = record.and_then(|record| record.log_option_definitions.get(&id));
            let arn = match recorded_arn {
                Some(arn) if describe_definition(cx, arn).await?.is_some() => arn.clone(),
                _ => {
                    let build_missing_error =
                        || Diagnostic::new(format!("task definition {template} was not found"));
                    let mut definition = describe_definition(cx, template)
                        .await?
                        .ok_or_else(build_missing_error)?
                        .definition;
                    options.add_to_definition(&mut definition);
                    DefinitionRegistrar::default()
                        .ensure_registered(cx, &definition, None)
                        .await?
                        .arn
                }
            };
            store.0.insert(id, arn);
        }
        Ok(store)
    }

    /// The event that replaces the stored options in a record with their hashes.
    pub fn to_event(&self) -> RolloutEvent {
        RolloutEvent::LogOptionsStored(self.0.clone())
    }
}
