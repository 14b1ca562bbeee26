//! The creator of a task or a registration.

use serde::{Deserialize, Serialize};

/// The creator of a task or a registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owner {
    /// The code under test.
    Client,
    /// The ECS service scheduler, or another user of the account.
    Other,
}
