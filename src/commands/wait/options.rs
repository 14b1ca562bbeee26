//! The `--wait` and `--timeout` options.

use std::time::Duration;

/// The `--wait` and `--timeout` options of a command that starts rollouts.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitOptions {
    pub condition: WaitCondition,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitCondition {
    /// Waits until the old tasks have stopped and the bake time has elapsed.
    #[default]
    Done,
    /// Waits until every new task is ready.
    Serving,
    /// Waits until the request is persisted or, under `native`, sent to ECS.
    None,
}
