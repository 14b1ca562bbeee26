//! Converts SDK errors to `ApiError`.

use std::error::Error;

use aws_smithy_runtime_api::client::endpoint::error::ResolveEndpointError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_schema::serde::SerdeError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_smithy_types::error::operation::BuildError;

use super::credentials::CredentialLoadError;
use super::error_chain::iter_error_chain;
use super::error_codes::classify_error;
use super::redaction::{redact_secrets, strip_debug_details};
use crate::model::{ApiError, ApiErrorKind, ApiOperation, Document};

pub type SendResult<T> = Result<T, SendError>;

/// The error of a request, before its operation is known and its message is redacted.
#[derive(Debug)]
pub enum SendError {
    /// An error response from AWS. `kind` is set if it was derived from the typed error's fields.
    Service { status: u16, code: String, message: String, kind: Option<ApiErrorKind> },
    /// An error without an AWS error code.
    Other(ApiErrorKind, String),
}

impl SendError {
    pub fn from_unknown_outcome(message: impl Into<String>) -> SendError {
        SendError::Other(ApiErrorKind::Unavailable, message.into())
    }

    /// For a 2xx response that lacks the required member `member_name`.
    pub fn from_missing_member(member_name: &str) -> SendError {
        SendError::from_unknown_outcome(format!("the response has no {member_name}"))
    }

    /// `classify_error` may derive the kind from the typed error, which can carry task or operation IDs.
    pub fn from_sdk_error<E: ProvideErrorMetadata + Error + 'static>(
        error: SdkError<E, HttpResponse>,
        classify_error: impl FnOnce(&E) -> Option<ApiErrorKind>,
    ) -> SendError {
        let Some(response) = error.raw_response() else {
            return SendError::from_dispatch_error(&error);
        };
        let status = response.status().as_u16();
        match error.as_service_error().and_then(|error| Some((error, error.code()?))) {
            Some((service_error, code)) => SendError::Service {
                status,
                code: code.to_owned(),
                message: service_error.message().unwrap_or_default().to_owned(),
                kind: classify_error(service_error),
            },
            None if status == 429 => {
                SendError::Other(ApiErrorKind::Throttled, "HTTP 429".to_owned())
            }
            // The SDK's message is not used, because it contains the response body.
            None => SendError::from_unknown_outcome(format!(
                "the response (HTTP {status}) cannot be parsed"
            )),
        }
    }

    /// For a request that received no HTTP response.
    fn from_dispatch_error(error: &(dyn Error + 'static)) -> SendError {
        if let Some(load_error) =
            iter_error_chain(error).find_map(|cause| cause.downcast_ref::<CredentialLoadError>())
        {
            return load_error.clone().into();
        }
        // Only the root cause is reported, because the outer errors may contain the request.
        let root_cause = iter_error_chain(error).last().unwrap_or(error);
        // The error type for an invalid endpoint depends on the AWS service.
        let is_invalid_endpoint = iter_error_chain(error)
            .any(|cause| cause.is::<ResolveEndpointError>() || cause.is::<SerdeError>());
        if is_invalid_endpoint {
            let message =
                format!("{root_cause}; check AWS_ENDPOINT_URL and the profile's endpoint_url");
            return SendError::Other(ApiErrorKind::Invalid, message);
        }
        SendError::from_unknown_outcome(format!("cannot reach AWS: {root_cause}"))
    }

    pub fn has_code(&self, expected_code: &str) -> bool {
        matches!(self, SendError::Service { code, .. } if code == expected_code)
    }

    pub fn get_kind(&self, operation: ApiOperation) -> ApiErrorKind {
        match self {
            SendError::Service { kind: Some(kind), .. } | SendError::Other(kind, _) => kind.clone(),
            SendError::Service { status, code, message, .. } => {
                classify_error(operation, *status, code, message)
            }
        }
    }

    /// Redacts the secret values in `sensitive_fields` from AWS's message.
    pub fn into_api_error(
        self,
        operation: ApiOperation,
        sensitive_fields: Option<&Document>,
    ) -> ApiError {
        let kind = self.get_kind(operation);
        let message = match self {
            SendError::Service { code, message, .. } => match strip_debug_details(&message) {
                "" => code,
                message => format!("{code}: {}", redact_secrets(message, sensitive_fields)),
            },
            SendError::Other(_, message) => message,
        };
        ApiError::new(kind, operation, message)
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for SendError {
    fn from(error: SdkError<E, HttpResponse>) -> SendError {
        SendError::from_sdk_error(error, |_| None)
    }
}

impl From<BuildError> for SendError {
    fn from(error: BuildError) -> SendError {
        SendError::Other(ApiErrorKind::Invalid, error.to_string())
    }
}

impl From<CredentialLoadError> for SendError {
    fn from(error: CredentialLoadError) -> SendError {
        SendError::Other(ApiErrorKind::Credentials, error.to_string())
    }
}
