//! Registers the task definitions that `undo` and `restart` need.

use crate::commands::definitions::{DefinitionRegistrar, describe_definition};
use crate::controller::register_pinned_definition;
use crate::executor::Context;
use crate::model::api::RegisteredTaskDefinition;
use crate::model::{DefinitionArn, Diagnostic, Digests};
use crate::rollout::{Revision, ServiceRecord};

/// Makes `revision` launchable: registers its task definition again if it is inactive, and pins it
/// to the recorded digests.
pub async fn restore_definitions(
    cx: &Context,
    record: &ServiceRecord,
    revision: &mut Revision,
) -> Result<(), Diagnostic> {
    let registered_definition = describe_required_definition(cx, &revision.definition).await?;
    if !registered_definition.is_active {
        let registrar = DefinitionRegistrar::default();
        let active_arn =
            registrar.ensure_registered(cx, &registered_definition.definition, None).await?.arn;
        match revision.is_pinned_in_place() {
            true => revision.set_pinned_definition(active_arn, record.scheduler),
            false => (revision.definition, revision.pinned_definition) = (active_arn, None),
        }
    }
    if revision.pinned_definition.is_none()
        && !revision.digests.is_empty()
        && let Some(pinned_arn) = register_pinned_definition(cx, record, revision).await?
    {
        revision.set_pinned_definition(pinned_arn, record.scheduler);
    }
    Ok(())
}

/// Returns an ACTIVE copy of the pinned task definition of `revision`, with tags instead of
/// digests.
pub async fn register_unpinned_definition(
    cx: &Context,
    revision: &Revision,
) -> Result<DefinitionArn, Diagnostic> {
    let pinned_definition =
        describe_required_definition(cx, &revision.definition).await?.definition;
    let tagged_definition =
        pinned_definition.with_images(&revision.definition_summary.get_images(&Digests::new()));
    let (registrar, reusable_arn) =
        (DefinitionRegistrar::default(), revision.replaced_definition.as_ref());
    Ok(registrar.ensure_registered(cx, &tagged_definition, reusable_arn).await?.arn)
}

async fn describe_required_definition(
    cx: &Context,
    arn: &DefinitionArn,
) -> Result<RegisteredTaskDefinition, Diagnostic> {
    describe_definition(cx, arn).await?.ok_or_else(|| {
        Diagnostic::new(format!("task definition {arn} was not found"))
            .with_hint("run `ecs-roll apply` with the manifest of the requested revision")
    })
}
