//! Summary statistics over seeds, formatted for the tables.

use std::time::Duration;

use itertools::Itertools;

/// Formats the median and, in parentheses, the maximum.
pub fn format_median_and_max(samples: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let samples = samples.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let (median, maximum) = (samples[samples.len() / 2], samples[samples.len() - 1]);
    format!("{median:.decimals$} ({maximum:.decimals$})")
}

pub fn format_durations(durations: impl IntoIterator<Item = Duration>) -> String {
    format_median_and_max(durations.into_iter().map(|duration| duration.as_secs_f64()), 0)
}

pub fn format_counts(counts: impl IntoIterator<Item = u64>) -> String {
    format_median_and_max(counts.into_iter().map(|count| count as f64), 0)
}

/// Formats the ratio of the first duration of each pair to the second: the median and, in
/// parentheses, the minimum.
pub fn format_speedup(pairs: impl IntoIterator<Item = (Duration, Duration)>) -> String {
    let ratios = pairs.into_iter().map(|(baseline_duration, measured_duration)| {
        baseline_duration.div_duration_f64(measured_duration)
    });
    let ratios = ratios.sorted_by(f64::total_cmp).collect_vec();
    format!("{:.2}× ({:.2}×)", ratios[ratios.len() / 2], ratios[0])
}

/// Formats how many of `checks` are true, as in `4 of 5`.
pub fn format_pass_count(checks: impl IntoIterator<Item = bool>) -> String {
    let checks = checks.into_iter().collect_vec();
    format!("{} of {}", checks.iter().filter(|is_met| **is_met).count(), checks.len())
}
