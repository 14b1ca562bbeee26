//! What each service actually runs and serves, independently of what clients have observed.

pub mod queries;
pub mod records;
pub mod serving;
