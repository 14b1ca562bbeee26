//! Formats the forecast of `plan` as text.

use std::time::Duration;

use itertools::Itertools;

use super::format::{
    ServiceNameFormatter, format_count, format_duration, format_rate, format_truncated_list,
};
use super::text::{Line, Tone};
use crate::model::{Diagnostic, LimitValue};
use crate::sim::{Forecast, LaunchWave, ServiceForecast};

/// A schedule with more waves shows only their count, maximum size and time range.
const MAX_LISTED_WAVES: usize = 4;
/// Two times that differ by less than this are printed as one.
const TIME_RESOLUTION: Duration = Duration::from_secs(3);

/// Formats the waves and end times, such as `3 waves: 100 at 2s, …; serving at 1m 5s, done at 6m`.
pub fn format_schedule(service: &ServiceForecast) -> String {
    let waves = match &service.waves[..] {
        [] => None,
        [first_wave, .., last_wave] if service.waves.len() > MAX_LISTED_WAVES => Some(format!(
            "{} waves of up to {} from {} to {}",
            service.waves.len(),
            service.waves.iter().map(|wave| wave.task_count).max().unwrap_or(0),
            format_duration(first_wave.from),
            format_duration(last_wave.to),
        )),
        waves => Some(format!(
            "{}: {}",
            format_count(waves.len(), "wave"),
            waves.iter().map(format_wave).join(", ")
        )),
    };
    let is_before_completion = |offset: &Duration| {
        waves.is_some() && service.time_to_complete.saturating_sub(*offset) >= TIME_RESOLUTION
    };
    let serving_text = (service.time_to_serve.filter(is_before_completion))
        .map(|offset| format!("serving at {}, ", format_duration(offset)))
        .unwrap_or_default();
    let end_times = format!("{serving_text}done at {}", format_duration(service.time_to_complete));
    waves.into_iter().chain([end_times]).join("; ")
}

fn format_wave(wave: &LaunchWave) -> String {
    let start_text = format!("{} at {}", wave.task_count, format_duration(wave.from));
    match wave.to.saturating_sub(wave.from) {
        duration if duration < TIME_RESOLUTION => start_text,
        duration => format!("{start_text} over {}", format_duration(duration)),
    }
}

/// Formats the limit that delays the release most, and the time that doubling it would save.
pub fn format_bottleneck(forecast: &Forecast) -> String {
    let Some(bottleneck) = forecast.bottleneck else {
        return "no AWS rate limit or quota delays this rollout".to_owned();
    };
    let limit_value_text = match bottleneck.value {
        Some(LimitValue::Rate(rate)) => format!(" ({})", format_rate(rate)),
        Some(LimitValue::Quota(quota)) => format!(" ({quota})"),
        None => String::new(),
    };
    let (limit, saved_duration) = (bottleneck.limit, format_duration(bottleneck.saved_duration));
    format!(
        "the bottleneck is {limit}{limit_value_text}: doubling it would save about {saved_duration}"
    )
}

/// Returns the failures of the simulated run: those of the whole release, then those per service.
pub fn list_expected_failures(
    forecast: &Forecast,
    formatter: ServiceNameFormatter,
) -> Vec<Diagnostic> {
    let add_subject = |subject: &str, diagnostic: &Diagnostic| Diagnostic {
        message: format!("{subject} is expected to fail: {diagnostic}"),
        ..diagnostic.clone()
    };
    let release_failures =
        forecast.diagnostics.iter().map(|diagnostic| add_subject("the release", diagnostic));
    let service_failures = forecast.services.iter().filter_map(|service| {
        Some(add_subject(&formatter.format_name(&service.key), service.failure.as_ref()?))
    });
    release_failures.chain(service_failures).collect()
}

/// Renders the estimated total duration, its assumptions and the bottleneck.
pub fn render_estimate(forecast: &Forecast, formatter: ServiceNameFormatter) -> Vec<Line> {
    let paused_services =
        format_truncated_list(forecast.manual_pauses.iter().map(|key| formatter.format_name(key)));
    let pause_note = match paused_services.is_empty() {
        true => String::new(),
        false => format!(", excluding manual pauses in {paused_services}"),
    };
    let unobserved_services = format_truncated_list(
        (forecast.services.iter())
            .filter(|service| !service.has_observed_starts && !service.waves.is_empty())
            .map(|service| formatter.format_name(&service.key)),
    );
    let assumptions_text = match unobserved_services.is_empty() {
        true => " (simulated)".to_owned(),
        false => format!(" (simulated, with typical start times for {unobserved_services})"),
    };
    let total_line = Line::new(Tone::Bold, format!("about {}", format_duration(forecast.total)));
    vec![
        total_line.append_text(Tone::Plain, pause_note).append_text(Tone::Dim, assumptions_text),
        Line::from_plain(format_bottleneck(forecast)),
    ]
}
