//! Requests to Amazon CloudWatch.

use crate::model::Time;

/// Describes metric, composite and log alarms. The reply omits `names` that do not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeAlarms {
    pub names: Vec<String>,
}

impl DescribeAlarms {
    pub const MAX_BATCH_SIZE: usize = 100;
}

/// Reads the account's Fargate vCPU usage from the latest datapoint in the 5 minutes before `now`.
#[derive(Clone, Debug, PartialEq)]
pub struct GetMetricStatistics {
    pub is_spot: bool,
    pub now: Time,
}
