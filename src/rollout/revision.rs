//! A revision: one version of everything that defines a service's tasks and their registrations.

use crate::model::{
    DefinitionArn, Digests, Document, RevisionId, Scheduler, ServiceFields, TaskDefinitionSummary,
};

/// The parts of a registered task definition that a revision stores.
#[derive(Clone, Debug)]
pub struct DefinitionRef {
    pub arn: DefinitionArn,
    /// The hash of the canonical form.
    pub hash: String,
    pub summary: TaskDefinitionSummary,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub id: RevisionId,
    /// The revision number shown to users. It is 0 until the revision is added to a record.
    pub number: u32,
    pub restart_count: u32,
    pub definition: DefinitionArn,
    /// The hash of the canonical form, which detects an unchanged definition without reading it.
    pub definition_hash: String,
    pub definition_summary: TaskDefinitionSummary,
    pub fields: ServiceFields,
    /// The first digest observed for each container that has digest pinning enabled.
    pub digests: Digests,
    /// A copy of the definition whose images reference `digests`. Under `native` it also replaces
    /// `definition`, while `definition_hash` and `definition_summary` still describe the tags.
    pub pinned_definition: Option<DefinitionArn>,
    /// The `definition` that `pinned_definition` replaced.
    pub replaced_definition: Option<DefinitionArn>,
    /// The names of the `preDeploy` tasks that have succeeded.
    pub completed_pre_deploy_names: Vec<String>,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}

impl Revision {
    pub fn new(
        id: RevisionId,
        definition: DefinitionRef,
        fields: ServiceFields,
        restart_count: u32,
    ) -> Revision {
        Revision {
            id,
            number: 0,
            restart_count,
            definition: definition.arn,
            definition_hash: definition.hash,
            definition_summary: definition.summary,
            fields,
            digests: Digests::new(),
            pinned_definition: None,
            replaced_definition: None,
            completed_pre_deploy_names: Vec::new(),
            unknown_fields: Document::default(),
        }
    }

    pub fn to_definition_ref(&self) -> DefinitionRef {
        DefinitionRef {
            arn: self.definition.clone(),
            hash: self.definition_hash.clone(),
            summary: self.definition_summary.clone(),
        }
    }

    /// The task definition from which new tasks of this revision are launched.
    pub fn get_launch_definition(&self) -> &DefinitionArn {
        self.pinned_definition.as_ref().unwrap_or(&self.definition)
    }

    /// The task definition that was registered from the manifest, before any pinning.
    pub fn get_original_definition(&self) -> &DefinitionArn {
        self.replaced_definition.as_ref().unwrap_or(&self.definition)
    }

    pub fn has_definition(&self, definition: &DefinitionArn) -> bool {
        self.get_launch_definition() == definition || self.get_original_definition() == definition
    }

    pub(super) fn find_image(&self, container_name: &str) -> Option<&str> {
        Some(&self.definition_summary.find_container(container_name)?.image)
    }

    /// Whether `definition` itself references the images by digest.
    pub fn is_pinned_in_place(&self) -> bool {
        self.pinned_definition.as_ref() == Some(&self.definition)
    }

    /// Sets `pinned_definition`. An ECS service has a single task definition, so if `scheduler`
    /// uses one, `pinned_arn` also replaces `definition`.
    pub fn set_pinned_definition(&mut self, pinned_arn: DefinitionArn, scheduler: Scheduler) {
        if self.is_pinned_in_place() {
            self.definition = pinned_arn.clone();
        } else if scheduler.get_capabilities().has_ecs_service {
            self.replaced_definition =
                Some(std::mem::replace(&mut self.definition, pinned_arn.clone()));
        }
        self.pinned_definition = Some(pinned_arn);
    }
}
