//! The column types of the operation table.

use std::time::Duration;

use super::iam_scope::IamScope;
use crate::model::Limit;

/// For writes, and for reads of the state table. A lease lasts 15 s and its process stops writing
/// 8 s after the last renewal, so a write must finish within the remaining 7 s, and a failed
/// renewal must leave time for a retry.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// For reads that run a search, or that return up to 1 MB.
pub(super) const LONG_TIMEOUT: Duration = Duration::from_secs(30);

/// One row of the operation table.
#[derive(Clone, Copy, Debug)]
pub struct OperationSpec {
    pub access: AccessKind,
    /// Maximum duration of one attempt. For a write it includes loading credentials.
    pub timeout: Duration,
    /// Each call consumes one token of each of these limits. `Cost` adds the tokens that depend on
    /// the size of the request.
    pub rate_limits: &'static [Limit],
    /// The action that an IAM policy must allow.
    pub iam_action: &'static str,
    pub iam_scope: IamScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    /// Modifies a resource, so the `reader` role is never granted it.
    Write,
}
