//! Formats durations, counts, lists and names for text output.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;

use crate::model::{Rate, ServiceKey};

const MAX_LISTED_ITEMS: usize = 5;

/// Formats `duration`, rounded to seconds, in its two largest units, such as `3m 32s` or `2h 3m`.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64().round() as u64;
    let format_units = |major_count, major_unit, minor_count, minor_unit| match minor_count {
        0 => format!("{major_count}{major_unit}"),
        _ => format!("{major_count}{major_unit} {minor_count}{minor_unit}"),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format_units(seconds / 60, "m", seconds % 60, "s"),
        3600..172_800 => format_units(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => format_units(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

/// Formats the burst size and refill rate of `rate`, such as `100, then 20/s`.
pub fn format_rate(rate: Rate) -> String {
    let round_to_hundredths = |value: f64| (value * 100.0).round() / 100.0;
    format!("{}, then {}/s", round_to_hundredths(rate.burst), round_to_hundredths(rate.rate))
}

/// Formats `count` and `noun`, pluralized unless `count` is 1, such as `2 old tasks`.
pub fn format_count<N: fmt::Display>(count: N, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Quotes `word` so that a POSIX shell parses it as one argument.
pub fn quote_shell_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// Joins the first `MAX_LISTED_ITEMS` of `items`, and appends the count of the remainder.
pub fn format_truncated_list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let listed_items = items.by_ref().take(MAX_LISTED_ITEMS).join(", ");
    match items.count() {
        0 => listed_items,
        omitted_count => format!("{listed_items} and {omitted_count} more"),
    }
}

/// Formats the account, Region and clusters that a command operates on.
pub fn format_account_scope<T: fmt::Display>(
    account: &str,
    region: &str,
    clusters: impl IntoIterator<Item = T>,
) -> String {
    let clusters = clusters.into_iter().collect_vec();
    let noun = if clusters.len() == 1 { "cluster" } else { "clusters" };
    format!("account {account}, {region}, {noun} {}", clusters.iter().join(", "))
}

/// Returns the resource part of `arn`, such as `assumed-role/ci/run-42`, or `arn` if it is not an
/// ARN.
pub fn strip_arn_prefix(arn: &str) -> &str {
    arn.strip_prefix("arn:").and_then(|fields| fields.splitn(5, ':').nth(4)).unwrap_or(arn)
}

/// Formats a service as `NAME` if all services share one cluster, and otherwise as `CLUSTER/NAME`.
#[derive(Clone, Copy, Debug)]
pub struct ServiceNameFormatter {
    is_unqualified: bool,
}

impl ServiceNameFormatter {
    pub const QUALIFIED: Self = Self { is_unqualified: false };

    pub fn from_clusters<T: PartialEq>(clusters: impl IntoIterator<Item = T>) -> Self {
        Self { is_unqualified: clusters.into_iter().all_equal() }
    }

    pub fn format_name(self, key: &ServiceKey) -> String {
        if self.is_unqualified { key.name.to_string() } else { key.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_duration_with_at_most_two_units() {
        let durations = [0, 59, 60, 212, 3600, 7380, 180_000].map(Duration::from_secs);
        let expected = ["0s", "59s", "1m", "3m 32s", "1h", "2h 3m", "2d 2h"];
        assert_eq!(durations.map(format_duration), expected);
        assert_eq!(format_duration(Duration::from_millis(59_600)), "1m");
    }

    #[test]
    fn truncates_list_after_five_items() {
        assert_eq!(format_truncated_list(1..=5), "1, 2, 3, 4, 5");
        assert_eq!(format_truncated_list(1..=200), "1, 2, 3, 4, 5 and 195 more");
    }
}
