//! The invariants that ecs-roll guarantees, checked against the ground truth on every call.

pub mod intents;
pub mod launch;
pub mod leaks;
pub mod observations;
pub mod outcome;
pub mod ownership;
pub mod pre_deploy;
pub mod task_counts;
pub mod traffic;
pub mod violations;
