//! `plan`'s estimate of a release's duration and bottleneck.

mod estimate;
mod from_snapshot;
mod result;

pub use estimate::{compute_forecast, estimate_duration};
pub use result::{Bottleneck, Forecast, LaunchWave, ServiceForecast};
