//! ECS's API model and defaults, and the canonical forms, hashes and comparisons built on them.

mod canonical;
mod defaults;
mod diff;
mod drift;
mod fields;
#[cfg(all(test, feature = "aws"))]
mod generator;
mod model;

pub use canonical::{
    canonicalize_definition, canonicalize_fields, compute_revision_id, get_item_key,
    hash_definition, parse_memory_mebibytes,
};
pub use diff::{diff_definitions, diff_fields};
#[cfg(test)]
pub(crate) use drift::tests::build_ecs_service;
pub use drift::{
    compute_field_drift, extract_live_fields, is_updatable, merge_fields, parse_service_fields,
};
pub use fields::{
    MANAGED_IN_SERVICE, READ_ONLY_IN_DEFINITION, can_be_empty_string, is_secret_field,
    is_service_field,
};
pub use model::{ECS_MODEL, EcsModel, Member, MemberType};
