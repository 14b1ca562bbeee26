//! The commands that a run has started, and the changes that they requested.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ServiceKey, Time};

use crate::scenarios::harness::CommandHandle;

#[derive(Debug)]
pub enum RequestedChange {
    Release { image: String, replicas: u32 },
    RolloutCommand(RolloutCommand),
}

/// A started command, and the change that it requested for each service.
pub struct IssuedCommand {
    pub process: CommandHandle,
    pub requests: Vec<(ServiceKey, RequestedChange)>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub failure: Option<String>,
}

impl RequestedChange {
    pub fn can_change_desired_state(&self) -> bool {
        !matches!(
            self,
            RequestedChange::RolloutCommand(
                RolloutCommand::Pause | RolloutCommand::Resume | RolloutCommand::Promote
            )
        )
    }
}
