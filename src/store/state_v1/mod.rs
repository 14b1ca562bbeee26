//! The JSON bodies of the state table's items, as DTOs with `From` conversions to the domain types.
//!
//! Several versions of ecs-roll share one table, so stored names never change, and a new field needs
//! a default. A record, revision, generation, desired state, policy and claim each keep the fields
//! that this version does not know in `unknown_fields`, so add new fields to those objects.
//!
//! IDs, `Time`, `Target`, `ServiceFields`, `Limit` and `ApiOperation` use their own serde forms,
//! which are scalars or follow the names of AWS.

mod claim;
mod convert;
mod coordination_item;
pub mod embedded_record;
mod generation;
mod outcome;
mod policy;
mod record;
mod revision;
mod service;
mod status;

pub(super) use claim::ClaimV1;
pub(super) use coordination_item::CoordinationItemV1;
pub(super) use policy::RolloutPolicyV1;
pub use record::ServiceRecordV1;
pub(super) use service::{SchedulerV1, ServiceKeyV1};
