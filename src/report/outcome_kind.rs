//! The label, tone and severity order of service outcomes.

use super::text::Tone;
use crate::commands::ServiceOutcome;
use crate::model::RolloutOutcome;

/// A `ServiceOutcome` without its fields. The variants are in ascending order of severity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum OutcomeKind {
    Unchanged,
    Succeeded,
    Serving,
    Accepted,
    Blocked,
    Superseded,
    #[strum(serialize = "timed out")]
    TimedOut,
    Interrupted,
    #[strum(serialize = "rolled back")]
    RolledBack,
    Failed,
}

impl OutcomeKind {
    pub fn from_outcome(outcome: &ServiceOutcome) -> Self {
        match outcome {
            ServiceOutcome::Unchanged => Self::Unchanged,
            ServiceOutcome::Serving => Self::Serving,
            ServiceOutcome::Accepted => Self::Accepted,
            ServiceOutcome::Blocked { .. } => Self::Blocked,
            ServiceOutcome::TimedOut => Self::TimedOut,
            ServiceOutcome::Interrupted => Self::Interrupted,
            ServiceOutcome::Finished(RolloutOutcome::Succeeded) => Self::Succeeded,
            ServiceOutcome::Finished(RolloutOutcome::Failed { .. }) => Self::Failed,
            ServiceOutcome::Finished(RolloutOutcome::RolledBack { .. }) => Self::RolledBack,
            ServiceOutcome::Finished(RolloutOutcome::Superseded { .. }) => Self::Superseded,
        }
    }

    pub fn get_tone(self) -> Tone {
        match self {
            Self::Unchanged => Tone::Dim,
            Self::Succeeded | Self::Serving | Self::Accepted => Tone::Success,
            Self::RolledBack | Self::Failed => Tone::Error,
            Self::Blocked | Self::Superseded | Self::TimedOut | Self::Interrupted => Tone::Warning,
        }
    }
}
