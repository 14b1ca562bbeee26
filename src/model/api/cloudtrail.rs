//! Requests to AWS CloudTrail.

use crate::model::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct LookupEvents {
    /// The event source, such as `ecs.amazonaws.com`.
    pub source: String,
    pub since: Time,
    pub page_token: Option<String>,
}
