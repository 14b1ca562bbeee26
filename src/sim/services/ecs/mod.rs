//! Amazon ECS.

pub mod clusters;
pub mod container_instances;
pub mod launch;
pub mod lifecycle;
pub mod managed_scaling;
pub mod placement;
pub mod run_task;
pub mod scheduler;
pub mod services;
pub mod task_behavior;
pub mod task_definitions;
pub mod task_queries;
