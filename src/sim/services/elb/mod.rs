//! Elastic Load Balancing.

pub mod health;
pub mod target_groups;
pub mod targets;
