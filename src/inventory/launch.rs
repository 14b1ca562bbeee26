//! The state of one RunTask call, from its draft to its response.

use super::placement_backoff::Placement;
use crate::model::Time;
use crate::rollout::LaunchIntent;

#[derive(Clone, Debug)]
pub struct Launch {
    pub intent: LaunchIntent,
    pub state: LaunchState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchState {
    /// The claim does not contain the intent yet, so the call must not be sent.
    Drafted,
    /// The claim contains the intent.
    Persisted,
    InFlight,
    /// The call had `WriteOutcome::Unknown`. Resending the same token returns any tasks that it launched.
    Unconfirmed {
        since: Time,
    },
}

impl Launch {
    /// Whether the call cannot have launched a task, so that its intent may be discarded.
    pub fn is_unsent(&self) -> bool {
        matches!(self.state, LaunchState::Drafted | LaunchState::Persisted)
    }

    pub fn is_unconfirmed(&self) -> bool {
        matches!(self.state, LaunchState::Unconfirmed { .. })
    }

    pub fn get_placement(&self) -> Placement {
        Placement { capacity: self.intent.capacity.clone(), subnet: self.intent.subnet.clone() }
    }
}
