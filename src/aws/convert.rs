//! Conversions between the SDK's scalar types and the model's.

use aws_smithy_types::DateTime;

use super::error::{SendError, SendResult};
use crate::model::Time;
use crate::model::api::Page;

/// Unwraps a response member that is optional in the SDK, but present in every valid response.
pub fn require_member<T>(member: Option<T>, member_name: &str) -> SendResult<T> {
    member.ok_or_else(|| SendError::from_missing_member(member_name))
}

/// Returns 0 if `number` is missing or out of range.
pub fn to_count<N: TryInto<u32>>(number: Option<N>) -> u32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

pub fn to_port(number: Option<i32>) -> Option<u16> {
    number?.try_into().ok()
}

/// Always returns `Some`, which is the argument type of the SDK's list setters.
pub fn to_strings<T: ToString>(items: &[T]) -> Option<Vec<String>> {
    Some(items.iter().map(T::to_string).collect())
}

pub fn build_page<T>(items: impl IntoIterator<Item = T>, next_token: Option<&str>) -> Page<T> {
    let next_token = next_token.filter(|token| !token.is_empty()).map(str::to_owned);
    Page { items: items.into_iter().collect(), next_token }
}

pub fn to_time(date_time: &DateTime) -> Time {
    Time::from_micros((date_time.as_nanos() / 1000).try_into().unwrap_or(0))
}

pub fn to_date_time(time: Time) -> DateTime {
    DateTime::from_millis(to_epoch_millis(time))
}

pub fn to_epoch_millis(time: Time) -> i64 {
    (time.as_micros() / 1000).try_into().unwrap_or(i64::MAX)
}
