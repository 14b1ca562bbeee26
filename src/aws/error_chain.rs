//! Traversal and formatting of an error's sources.

use std::error::Error;
use std::iter::successors;

use itertools::Itertools;

/// Messages of the SDK's wrapper errors, which add no information.
const GENERIC_MESSAGES: [&str; 5] =
    ["dispatch failure", "io error", "other", "service error", "unhandled error"];

/// Formats `error` and its sources on one line.
pub fn format_error_chain(error: &(dyn Error + 'static)) -> String {
    iter_error_chain(error)
        .map(|cause| cause.to_string().split_whitespace().join(" "))
        .filter(|message| !GENERIC_MESSAGES.contains(&message.as_str()))
        .dedup()
        .join(": ")
}

pub fn iter_error_chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}
