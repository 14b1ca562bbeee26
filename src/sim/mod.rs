//! A simulated AWS account on virtual time, with fault injection and invariant checks.
//!
//! [`Account`] handles every [`Call`](crate::model::Call). [`Simulation`] runs any number of
//! processes against one account, and [`Sandbox`] persists one in a directory. A run is determined
//! by its seed. The rate limits, quotas and rollout arithmetic here are independent of the
//! product's, because a bug in shared code would go undetected.
//!
//! `state/` holds the data. The other modules are functions over `AccountState`: `services/` has
//! one module for each AWS service, `ground_truth/` tracks which tasks serve, and `invariants/`
//! checks the clients' calls against that.

mod account;
mod dispatch;
mod event_queue;
mod events;
mod external_events;
mod fault_injection;
mod forecast;
mod ground_truth;
mod import;
mod invariants;
mod json;
mod limits;
mod map_as_pairs;
mod provisioning;
mod response;
mod sandbox;
mod services;
mod simulation;
mod state;
mod timings;

#[cfg(test)]
mod tests;

pub use account::Account;
pub use forecast::{
    Bottleneck, Forecast, LaunchWave, ServiceForecast, compute_forecast, estimate_duration,
};
pub use sandbox::Sandbox;
pub use simulation::{CrashPoint, Pid, ProcessHandle, ProcessOptions, RecordedCall, Simulation};
pub use state::{
    FaultRule, ImageBehavior, InjectedFault, InstanceType, InsufficientTokensBehavior, Invariant,
    ServiceStats, Stats, Violation,
};
pub use timings::{DurationRange, Timings};
