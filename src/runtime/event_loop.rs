//! The interface that the AWS and sandbox event loops share.

use std::time::Duration;

use futures::future::LocalBoxFuture;

use crate::executor::Context;
use crate::manifest::Manifests;
use crate::model::{ClusterName, Diagnostic, Event, Time};

/// The maximum blocking time of an iteration. Bounds the latency of redraws and signal handling.
pub const MAX_SLEEP: Duration = Duration::from_millis(100);

pub type BoxedCommand = Box<dyn FnOnce(Context) -> LocalBoxFuture<'static, ()>>;

/// Connects an executor process to a clock and an account. Only the sandbox overrides the
/// provided methods.
pub trait EventLoop {
    fn get_time(&self) -> Time;

    fn start_command(&mut self, command: BoxedCommand);

    /// Blocks for at most `MAX_SLEEP`, runs the process, and returns the events that it emitted.
    fn run_iteration(&mut self) -> Result<Vec<Event>, Diagnostic>;

    fn interrupt_command(&mut self);

    /// Called after every command, including one that failed or was interrupted.
    fn finish_command(&mut self) -> Result<(), Diagnostic> {
        Ok(())
    }

    fn use_real_time(&mut self) {}

    fn provision_resources(&mut self, _: &Manifests) {}

    fn provision_clusters(&mut self, _: &[ClusterName]) {}

    fn has_stalled(&self) -> bool {
        false
    }
}
