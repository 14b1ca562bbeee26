//! The ECS service scheduler.

pub mod active_task;
pub mod circuit_breaker;
pub mod pass;
pub mod registration;
pub mod scale_up;
pub mod service_state;
pub mod task_health;
pub mod wakeup;
