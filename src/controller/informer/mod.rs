//! The reads that keep each `ServiceInventory` current. Nothing here sends a write to AWS.

mod address_owners;
mod alarms;
mod cluster_informers;
mod container_instances;
mod deployment_tracker;
mod ecs_services;
mod quota_measurement;
mod read_barrier;
mod registration_watch;
mod registrations;
mod scheduler_tokens;
mod stale_targets;
mod task_discovery;
mod task_watch;
mod tasks;
mod unrecorded_tasks;
mod watch_set;

pub use address_owners::look_up_address_owners;
pub use alarms::{AlarmInformer, describe_alarms};
pub use cluster_informers::ClusterInformers;
pub use container_instances::{describe_container_instances, poll_undescribed_instances};
pub use deployment_tracker::DeploymentTracker;
pub use ecs_services::{describe_ecs_services, run_deployment_task_discovery};
pub use quota_measurement::measure_quotas;
pub use read_barrier::ReadBarrier;
pub use registrations::RegistrationInformer;
pub use stale_targets::find_stale_targets;
pub use task_discovery::{
    discover_tasks, is_relisting_required, resolve_unconfirmed_launches, track_tasks,
};
pub use watch_set::WatchSet;
