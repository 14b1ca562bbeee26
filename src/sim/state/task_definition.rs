//! Task definitions, by family and revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::launch_spec::LaunchSpec;
use crate::model::api::RegisteredTaskDefinition;
use crate::model::{DefinitionArn, TaskDefinition, get_short_name};
use crate::sim::response::{ServiceResult, build_not_found_error, validate_parameter};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskDefinitions {
    pub families: BTreeMap<String, BTreeMap<u32, SimTaskDefinition>>,
}

impl TaskDefinitions {
    pub fn find_definition(&self, name: &str) -> ServiceResult<&SimTaskDefinition> {
        let (family, revision) = split_family_and_revision(name);
        let matching_definition = self.families.get(family).and_then(|revisions| match revision {
            Some(revision) => revisions.get(&revision),
            None => revisions.values().rev().find(|definition| definition.is_active),
        });
        matching_definition
            .ok_or_else(|| build_not_found_error("ClientException: TaskDefinition not found."))
    }

    /// Like `find_definition`, but fails for an INACTIVE revision.
    pub fn find_active_definition(&self, name: &str) -> ServiceResult<&SimTaskDefinition> {
        let definition = self.find_definition(name)?;
        validate_parameter(definition.is_active, "TaskDefinition is inactive")?;
        Ok(definition)
    }

    /// Returns the default if `arn` is unknown, because a task can be imported without its
    /// definition.
    pub fn get_launch_spec(&self, arn: &DefinitionArn) -> Arc<LaunchSpec> {
        self.find_definition(arn)
            .map(|definition| definition.launch_spec.clone())
            .unwrap_or_default()
    }

    pub fn describe_definition(&self, name: &str) -> ServiceResult<RegisteredTaskDefinition> {
        self.find_definition(name).map(SimTaskDefinition::to_registered)
    }

    pub fn insert(&mut self, registered_definition: RegisteredTaskDefinition) {
        let RegisteredTaskDefinition { arn, is_active, definition } = registered_definition;
        let (family, revision) = split_family_and_revision(&arn);
        let launch_spec = Arc::new(LaunchSpec::from_definition(&definition));
        let revisions = self.families.entry(family.to_owned()).or_default();
        revisions.insert(
            revision.unwrap_or(0),
            SimTaskDefinition { arn, is_active, document: definition, launch_spec },
        );
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimTaskDefinition {
    pub arn: DefinitionArn,
    #[serde(rename = "active")]
    pub is_active: bool,
    document: TaskDefinition,
    #[serde(rename = "blueprint")]
    pub launch_spec: Arc<LaunchSpec>,
}

impl SimTaskDefinition {
    fn to_registered(&self) -> RegisteredTaskDefinition {
        RegisteredTaskDefinition {
            arn: self.arn.clone(),
            is_active: self.is_active,
            definition: self.document.clone(),
        }
    }
}

/// Returns the family in `name`, and the revision if it has one.
fn split_family_and_revision(name: &str) -> (&str, Option<u32>) {
    match get_short_name(name).split_once(':') {
        Some((family, revision)) => (family, Some(revision.parse().unwrap_or(0))),
        None => (get_short_name(name), None),
    }
}
