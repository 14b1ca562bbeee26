//! Plans a service whose tasks the ECS scheduler launches.

mod assessment;
pub(super) mod compute;
mod context;
mod deployment;
mod mutation;

pub use context::get_deployment_percentages;
pub use deployment::has_finished;
pub use mutation::LAUNCH_BATCH_SIZE;
