//! The classified error of an AWS call.

use std::fmt;

use super::operations::ApiOperation;
use crate::model::{Diagnostic, DiagnosticKind, OperationId, TaskId};

/// The error of a failed call. The backend that sent the call, `aws/` or `sim/`, sets `kind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub kind: ApiErrorKind,
    pub api: ApiOperation,
    /// AWS's error code and message. Never contains a request body or a response body.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiErrorKind {
    /// A rate limit was exceeded, under any error code. The call was not applied.
    Throttled,
    /// HTTP 5xx, a timeout, a lost connection or a malformed response. The call may have been applied.
    Unavailable,
    /// The credentials are missing, expired or invalid.
    Credentials,
    Denied,
    /// The resource that the request specifies does not exist.
    NotFound,
    /// A write condition failed, or another client is creating the same resource.
    Conflict,
    /// An earlier Cloud Map operation on the same instance is still in progress.
    OperationInProgress(Option<OperationId>),
    /// RunTask already received the idempotency token with other parameters, and launched these tasks.
    TokenInUse(Vec<TaskId>),
    /// The quota of PROVISIONING tasks, targets or Cloud Map instances is exhausted.
    QuotaReached,
    /// The cluster has no container instance.
    NoCapacity,
    /// Any other error. It is not retryable.
    Invalid,
}

/// The effect of a write that returned an [`ApiError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteOutcome {
    /// The write was not applied, and can be planned again.
    NotApplied,
    Unknown,
    /// The write was not applied, and the same request would fail with the same error.
    Rejected,
}

impl ApiError {
    pub fn new(kind: ApiErrorKind, api: ApiOperation, message: impl Into<String>) -> ApiError {
        ApiError { kind, api, message: message.into() }
    }

    /// Returns whether the same request may succeed after a backoff delay.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Throttled | ApiErrorKind::Unavailable)
    }

    pub fn get_write_outcome(&self) -> WriteOutcome {
        match self.kind {
            ApiErrorKind::Throttled | ApiErrorKind::Credentials => WriteOutcome::NotApplied,
            ApiErrorKind::Unavailable => WriteOutcome::Unknown,
            _ => WriteOutcome::Rejected,
        }
    }

    pub fn is_rejection(&self) -> bool {
        self.get_write_outcome() == WriteOutcome::Rejected
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} failed: {}", self.api, self.message)
    }
}

impl std::error::Error for ApiError {}

impl From<ApiError> for Diagnostic {
    fn from(error: ApiError) -> Diagnostic {
        let build_diagnostic = |kind| Diagnostic { kind, ..Diagnostic::new(error.to_string()) };
        match error.kind {
            ApiErrorKind::Denied => build_diagnostic(DiagnosticKind::Denied).with_hint(format!(
                "allow {}; `ecs-roll iam-policy` prints the policy that these manifests require",
                error.api.get_iam_action()
            )),
            ApiErrorKind::Throttled | ApiErrorKind::Unavailable => {
                build_diagnostic(DiagnosticKind::Transient)
            }
            ApiErrorKind::Credentials => build_diagnostic(DiagnosticKind::Transient).with_hint(
                "sign in (`aws sso login`), pass --profile, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, then run the same command; \
                 --sandbox requires no credentials",
            ),
            _ => build_diagnostic(DiagnosticKind::Other),
        }
    }
}
