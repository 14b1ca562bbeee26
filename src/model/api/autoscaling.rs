//! Requests to Application Auto Scaling.

use crate::model::ServiceKey;

/// Lists the `services` whose desired count is a scalable target.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeScalableTargets {
    pub services: Vec<ServiceKey>,
    pub page_token: Option<String>,
}

impl DescribeScalableTargets {
    pub const MAX_BATCH_SIZE: usize = 50;
}
