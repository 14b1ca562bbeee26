//! Version 1 of the `-o json` output, as documented in `docs/commands.md`.
//!
//! Each DTO holds only primitives, timestamps and other DTOs, so renaming a domain type cannot
//! change the output. Fields and variants may be added, but never renamed or removed. `render`,
//! `schema` and `iam-policy` print formats that `manifest` and `iam` define.

mod diagnostic;
mod forecast;
mod history;
mod import;
mod limits;
mod logs;
mod outcome;
mod plan;
mod release;
mod service;
mod status;
#[cfg(test)]
mod tests;
mod throttling;

pub use diagnostic::ErrorsV1;
pub use history::HistoryV1;
pub use import::ImportV1;
pub use limits::LimitsV1;
pub use logs::{LogLineV1, OneOffOutcomeV1};
pub use plan::PlanV1;
pub use release::ReleaseV1;
pub use service::ValidationV1;
pub use status::{ServiceStatusV1, StatusListV1};
pub use throttling::ThrottlingV1;
