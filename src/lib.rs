//! ecs-roll is a deployment controller for Amazon ECS. It rolls out services in batches that fit
//! AWS's rate limits and quotas.
//!
//! Each module imports only those listed before it; `docs/architecture.md` explains the layers.

pub mod model;

pub mod ecs_schema;

pub mod rollout;

pub mod manifest;

pub mod rate_limit;

pub mod executor;

pub mod store;

pub mod inventory;

pub mod planner;

pub mod controller;

pub mod commands;

pub mod iam;

#[cfg(feature = "aws")]
pub mod aws;

pub mod sim;

pub mod runtime;

pub mod report;

pub mod cli;
