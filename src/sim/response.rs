//! Error responses, parameter validation and pagination.

use crate::model::ApiErrorKind;
use crate::model::api::Page;

/// An `ApiError` without its operation, which the dispatcher adds.
pub struct ServiceError {
    pub kind: ApiErrorKind,
    pub message: String,
}

pub type ServiceResult<T> = Result<T, ServiceError>;

pub fn build_error(kind: ApiErrorKind, message: impl Into<String>) -> ServiceError {
    ServiceError { kind, message: message.into() }
}

pub fn build_not_found_error(message: impl Into<String>) -> ServiceError {
    build_error(ApiErrorKind::NotFound, message)
}

pub fn build_invalid_parameter_error(message: impl AsRef<str>) -> ServiceError {
    build_error(ApiErrorKind::Invalid, format!("InvalidParameterException: {}", message.as_ref()))
}

pub fn build_throttling_error() -> ServiceError {
    build_error(ApiErrorKind::Throttled, "ThrottlingException: Rate exceeded")
}

pub fn validate_parameter(is_valid: bool, message: &str) -> ServiceResult<()> {
    if is_valid { Ok(()) } else { Err(build_invalid_parameter_error(message)) }
}

pub fn validate_batch_size(
    parameter: &str,
    item_count: usize,
    max_count: usize,
) -> ServiceResult<()> {
    match item_count {
        0 => Err(build_invalid_parameter_error(format!("{parameter} cannot be empty."))),
        _ if item_count > max_count => Err(build_invalid_parameter_error(format!(
            "{parameter} can have at most {max_count} items."
        ))),
        _ => Ok(()),
    }
}

/// Returns the position that `token` encodes, or the default position without a token.
pub fn parse_page_token<T: std::str::FromStr + Default>(
    token: &Option<String>,
) -> ServiceResult<T> {
    let parse_token = |token: &String| {
        token.parse().map_err(|_| build_invalid_parameter_error("Invalid next token."))
    };
    token.as_ref().map_or(Ok(T::default()), parse_token)
}

/// Returns the first `page_size` items. The next page's token is the key of the following item.
pub fn paginate_by_key<K: ToString, T>(
    mut items: impl Iterator<Item = (K, T)>,
    page_size: usize,
) -> Page<T> {
    let page_items = items.by_ref().take(page_size).map(|(_, item)| item).collect();
    Page { items: page_items, next_token: items.next().map(|(position, _)| position.to_string()) }
}

/// Paginates by item index. Takes linear time, so it suits only short or rarely read lists.
pub fn paginate_by_index<T>(
    items: impl Iterator<Item = T>,
    token: &Option<String>,
    page_size: usize,
) -> ServiceResult<Page<T>> {
    Ok(paginate_by_key(items.enumerate().skip(parse_page_token(token)?), page_size))
}
