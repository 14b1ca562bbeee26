//! Builds the parts of a request that starts a generation.

use crate::controller::Controller;
use crate::ecs_schema::compute_revision_id;
use crate::model::ServiceFields;
use crate::rollout::{DefinitionRef, RequestMetadata, Revision};

/// Identifies a new request, made now by the IAM identity of `controller`.
pub fn build_request_metadata(controller: &Controller) -> RequestMetadata {
    let cx = &controller.cx;
    RequestMetadata {
        token: cx.generate_token(),
        requested_by: controller.identity.arn.clone(),
        requested_at: cx.now(),
        topic_arns: cx.get_account().topic_arns,
    }
}

/// A revision whose ID is the hash of `definition`, `fields` and `restart_count`.
pub fn create_revision(
    definition: DefinitionRef,
    fields: ServiceFields,
    restart_count: u32,
) -> Revision {
    let id = compute_revision_id(&definition.hash, &fields, restart_count);
    Revision::new(id, definition, fields, restart_count)
}
