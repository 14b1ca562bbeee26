//! A deterministic executor with no I/O, no system clock and no unseeded randomness.
//!
//! Commands and control loops are `async fn`s that take a [`Context`]. A [`Process`] polls them: its
//! inputs are the time and responses, and its outputs are admitted calls and events. The same
//! `Process` runs under tokio against AWS, and under the simulator on virtual time.

mod clock;
mod clock_offset;
mod context;
mod credential_monitor;
mod dispatcher;
mod process;
mod process_state;
mod signal;

pub use context::{Context, run_until_cancelled};
pub use dispatcher::{CallId, Permit};
pub use process::{JoinHandle, Process, ProcessOutput};
pub use process_state::ProcessSettings;
pub use signal::Signal;
