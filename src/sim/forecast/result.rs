//! The result of a forecast.

use std::time::Duration;

use crate::model::{Diagnostic, Event, Limit, LimitValue, ServiceKey, Time};

/// Durations are measured from the start of `apply`. The default value means that nothing changes.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub total: Duration,
    /// The services that change, sorted by cluster and name.
    pub services: Vec<ServiceForecast>,
    pub bottleneck: Option<Bottleneck>,
    /// The errors that are expected to prevent the release from starting or finishing.
    pub diagnostics: Vec<Diagnostic>,
    /// The services whose waits for `promote` or `resume` are excluded from the durations.
    pub manual_pauses: Vec<ServiceKey>,
    /// The events that the simulated `apply` emitted.
    pub events: Vec<(Time, Event)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceForecast {
    pub key: ServiceKey,
    pub waves: Vec<LaunchWave>,
    /// Time until every new task is ready.
    pub time_to_serve: Option<Duration>,
    pub time_to_complete: Duration,
    /// Whether task start durations come from its running tasks instead of the simulator's
    /// defaults.
    pub has_observed_starts: bool,
    pub failure: Option<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaunchWave {
    pub task_count: u32,
    pub from: Duration,
    pub to: Duration,
}

/// The limit that delays the release most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bottleneck {
    pub limit: Limit,
    /// `None` for subnet addresses, because each subnet has its own limit.
    pub value: Option<LimitValue>,
    /// The time that doubling the limit would save.
    pub saved_duration: Duration,
}
