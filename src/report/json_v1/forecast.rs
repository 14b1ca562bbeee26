//! The `forecast` field in the output of `plan`.

use std::time::Duration;

use serde::Serialize;

use super::diagnostic::DiagnosticV1;
use super::limits::LimitValueV1;
use super::service::ServiceKeyV1;
use crate::sim::{Bottleneck, Forecast, LaunchWave, ServiceForecast};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ForecastV1<'a> {
    seconds: f64,
    services: Vec<ServiceForecastV1<'a>>,
    #[serde(rename = "binding")]
    bottleneck: Option<BottleneckV1>,
    #[serde(rename = "problems")]
    diagnostics: Vec<DiagnosticV1<'a>>,
    manual_pauses: Vec<ServiceKeyV1<'a>>,
}

impl<'a> From<&'a Forecast> for ForecastV1<'a> {
    fn from(forecast: &'a Forecast) -> Self {
        Self {
            seconds: to_rounded_seconds(forecast.total),
            services: forecast.services.iter().map(Into::into).collect(),
            bottleneck: forecast.bottleneck.map(Into::into),
            diagnostics: forecast.diagnostics.iter().map(Into::into).collect(),
            manual_pauses: forecast.manual_pauses.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceForecastV1<'a> {
    #[serde(flatten)]
    key: ServiceKeyV1<'a>,
    waves: Vec<WaveV1>,
    serving_seconds: Option<f64>,
    #[serde(rename = "doneSeconds")]
    completion_seconds: f64,
    has_observed_starts: bool,
    failure: Option<DiagnosticV1<'a>>,
}

impl<'a> From<&'a ServiceForecast> for ServiceForecastV1<'a> {
    fn from(service: &'a ServiceForecast) -> Self {
        Self {
            key: (&service.key).into(),
            waves: service.waves.iter().map(Into::into).collect(),
            serving_seconds: service.time_to_serve.map(to_rounded_seconds),
            completion_seconds: to_rounded_seconds(service.time_to_complete),
            has_observed_starts: service.has_observed_starts,
            failure: service.failure.as_ref().map(Into::into),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WaveV1 {
    tasks: u32,
    from_seconds: f64,
    to_seconds: f64,
}

impl From<&LaunchWave> for WaveV1 {
    fn from(wave: &LaunchWave) -> Self {
        Self {
            tasks: wave.task_count,
            from_seconds: to_rounded_seconds(wave.from),
            to_seconds: to_rounded_seconds(wave.to),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BottleneckV1 {
    limit: &'static str,
    value: Option<LimitValueV1>,
    doubling_saves_seconds: f64,
}

impl From<Bottleneck> for BottleneckV1 {
    fn from(bottleneck: Bottleneck) -> Self {
        Self {
            limit: bottleneck.limit.get_name(),
            value: bottleneck.value.map(Into::into),
            doubling_saves_seconds: to_rounded_seconds(bottleneck.saved_duration),
        }
    }
}

/// Converts `duration` to seconds, rounded to one decimal place.
fn to_rounded_seconds(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 10.0).round() / 10.0
}
