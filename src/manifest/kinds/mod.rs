//! Reads each kind of document into its model type, and validates what a `FieldType` cannot express.

pub mod account;
mod default_containers;
pub mod defaults;
pub mod service;
pub mod task_definition;
