//! The commands that modify the record of an applied service.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutCommand {
    /// Rolls back to revision number `to`, or by default to the last available revision before the
    /// current one.
    Undo {
        to: Option<u32>,
    },
    Restart,
    Scale(u32),
    Pause,
    Resume,
    Promote,
    Abort,
    Delete,
}

impl RolloutCommand {
    /// Whether the command only controls the current rollout, and never starts a generation.
    pub(super) fn is_rollout_control(self) -> bool {
        matches!(
            self,
            RolloutCommand::Pause
                | RolloutCommand::Resume
                | RolloutCommand::Promote
                | RolloutCommand::Abort
        )
    }
}
