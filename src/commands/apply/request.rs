//! The input of `apply` and `plan`.

use super::tags::TagLookup;
use crate::model::{Labels, ServiceKey, ServiceSpec};

#[derive(Clone, Debug, Default)]
pub struct ApplyRequest {
    pub services: Vec<ServiceSpec>,
    /// If set, also deletes each applied service that is in a cluster of `services`, has these
    /// labels and has no manifest.
    pub prune_labels: Option<Labels>,
    /// The services that have a manifest, selected or not. They are never pruned.
    pub declared_services: Vec<ServiceKey>,
    pub tag_lookup: TagLookup,
}
