//! Requests to Amazon CloudWatch Logs.

use crate::model::Time;

/// Lists the names of the log groups that start with `prefix`, sorted, 50 per page.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeLogGroups {
    pub prefix: String,
    pub page_token: Option<String>,
}

/// Lists events at or after `since`, oldest first. Fails with `NotFound` if `group` does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct FilterLogEvents {
    pub group: String,
    pub streams: StreamFilter,
    pub since: Time,
    pub page_token: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StreamFilter {
    Prefix(String),
    /// At most 100 stream names.
    Names(Vec<String>),
}

/// Reads the last `count` events of `stream`, oldest first. Fails with `NotFound` if `stream` does
/// not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct GetLogEvents {
    pub group: String,
    pub stream: String,
    pub count: u32,
}
