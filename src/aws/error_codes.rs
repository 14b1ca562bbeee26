//! Classifies an AWS error response by its HTTP status, code and message.

use crate::model::{ApiErrorKind, ApiOperation};

pub fn classify_error(
    operation: ApiOperation,
    status: u16,
    code: &str,
    message: &str,
) -> ApiErrorKind {
    // ECS wraps a throttle from EC2 or ELB in an InvalidParameterException. The `message` of other
    // operations is not searched, because it can contain user input.
    let can_wrap_throttling = matches!(
        operation,
        ApiOperation::RunTask | ApiOperation::CreateService | ApiOperation::UpdateService
    );
    if is_throttling_code(code)
        || status == 429
        || (can_wrap_throttling && is_wrapped_throttling_message(message))
    {
        return ApiErrorKind::Throttled;
    }
    match code {
        "AuthFailure"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "IncompleteSignature"
        | "IncompleteSignatureException"
        | "InvalidClientTokenId"
        | "InvalidSignatureException"
        | "MissingAuthenticationToken"
        | "MissingAuthenticationTokenException"
        | "RequestExpired"
        | "SignatureDoesNotMatch"
        | "UnrecognizedClientException" => ApiErrorKind::Credentials,

        "AccessDenied"
        | "AccessDeniedException"
        | "AuthorizationError"
        | "KMSAccessDenied"
        | "UnauthorizedOperation" => ApiErrorKind::Denied,

        "ClusterNotFoundException"
        | "ImageNotFoundException"
        | "InstanceNotFound"
        | "LoadBalancerNotFound"
        | "NotFound"
        | "OperationNotFound"
        | "RepositoryNotFoundException"
        | "ResourceNotFoundException"
        | "ServiceNotActiveException"
        | "ServiceNotFound"
        | "ServiceNotFoundException"
        | "TargetGroupNotFound" => ApiErrorKind::NotFound,

        "ConditionalCheckFailedException" | "ConflictException" => ApiErrorKind::Conflict,
        "ResourceInUse" => ApiErrorKind::OperationInProgress(None),
        "ResourceLimitExceeded" | "TooManyRegistrationsForTargetId" | "TooManyTargets" => {
            ApiErrorKind::QuotaReached
        }
        // The limit on concurrent table creations was exceeded.
        "LimitExceededException" if operation == ApiOperation::CreateTable => {
            ApiErrorKind::Throttled
        }

        "ContinuousBackupsUnavailableException"
        | "HealthUnavailable"
        | "ReplicatedWriteConflictException"
        | "RequestTimeout"
        | "RequestTimeoutException"
        | "ServerException"
        | "TransactionConflictException" => ApiErrorKind::Unavailable,
        _ if status >= 500 || status == 408 => ApiErrorKind::Unavailable,

        _ => classify_by_message(message),
    }
}

/// ECS returns ClientException or InvalidParameterException for all of these errors.
fn classify_by_message(message: &str) -> ApiErrorKind {
    let patterns = [
        ("is not authorized to perform", ApiErrorKind::Denied),
        ("provisioning capacity limit exceeded", ApiErrorKind::QuotaReached),
        ("No Container Instances were found", ApiErrorKind::NoCapacity),
        ("Too many concurrent attempts", ApiErrorKind::Conflict),
        ("Creation of service was not idempotent", ApiErrorKind::Conflict),
        ("service that is still Draining", ApiErrorKind::Conflict),
        ("Unable to describe task definition", ApiErrorKind::NotFound),
        ("TaskDefinition not found", ApiErrorKind::NotFound),
        ("referenced task was not found", ApiErrorKind::NotFound),
    ];
    let matching_pattern = patterns.into_iter().find(|(pattern, _)| message.contains(pattern));
    matching_pattern.map_or(ApiErrorKind::Invalid, |(_, kind)| kind)
}

pub fn is_throttling_code(code: &str) -> bool {
    code.contains("Throttl")
        || code.ends_with("RequestLimitExceeded")
        || matches!(code, "ProvisionedThroughputExceededException" | "TooManyRequestsException")
}

pub fn is_wrapped_throttling_message(message: &str) -> bool {
    let patterns = ["Rate exceeded", "ErrorCode: Throttling", "RequestLimitExceeded"];
    patterns.iter().any(|pattern| message.contains(pattern))
}
