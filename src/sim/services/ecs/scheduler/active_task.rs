//! The scheduler's view of a task during one pass.

use std::time::Duration;

use crate::model::{Capacity, TaskId, Zone};

/// Delay before the scheduler retries after a placement or a registration fails.
pub const PLACEMENT_RETRY_DELAY: Duration = Duration::from_secs(10);

/// A task without a stop request.
pub struct ActiveTask {
    pub id: TaskId,
    pub is_primary: bool,
    pub is_healthy: bool,
    pub is_on_draining_instance: bool,
    pub zone: Option<Zone>,
    pub capacity: Capacity,
}

impl ActiveTask {
    /// Whether the task counts toward the service's desired count.
    pub fn is_retained(&self) -> bool {
        self.is_primary && !self.is_on_draining_instance
    }
}
