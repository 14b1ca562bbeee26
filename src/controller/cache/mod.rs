//! The process's cached view of AWS: resources, cluster tasks, quota usage and service inventories.

mod aws_cache;
mod cluster_tasks;
mod draining_instances;
mod idle_read_pacer;
mod inventory_registry;
mod launch_cost;
mod quota_usage;
mod resources;
mod service_inventory;
pub mod service_quotas;
mod task_reads;

pub use aws_cache::AwsCache;
pub use cluster_tasks::ClusterTaskCache;
pub use inventory_registry::InventoryRegistry;
pub use launch_cost::{compute_launch_cost, is_eni_rate_limited};
pub use resources::ResourceCache;
pub use service_inventory::{Activity, PlanSummary, ReconcileUrgency, ServiceInventory};
pub use task_reads::{TaskObservation, describe_tasks, list_tasks, with_discovery_priority};
