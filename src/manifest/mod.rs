//! Loads manifest files into validated specs. Each error has a source location and a hint.
//!
//! [`load_manifests`] runs these stages in order:
//!
//! 1. `source` finds and parses the files, and expands their placeholders.
//! 2. `kinds::defaults` merges the matching `Defaults` under each service.
//! 3. `coerce` converts each scalar to its type in the field table (`fields` and `ecs_fields`).
//! 4. `kinds` builds the specs, and validates the rules that involve several fields.
//! 5. `dependencies` and `select` resolve references between services, and apply the flags.
//!
//! `render`, `export` and `schema` generate output from the same field table.

mod coerce;
mod dependencies;
mod ecs_fields;
mod error;
mod export;
mod field_type;
mod fields;
mod format;
mod image;
mod kinds;
mod load;
mod location;
mod provenance;
mod render;
mod schema;
mod section;
mod select;
mod similarity;
mod source;
#[cfg(test)]
mod tests;
mod writer;

pub use error::{Error, Errors};
pub use export::{ExportedFile, ExportedService, export_service};
pub use format::check_region;
pub use load::{Manifests, load_manifests, parse_manifests};
pub use provenance::ServiceSource;
pub use render::{render_json, render_yaml};
pub use schema::generate_schema;
pub use similarity::find_similar_name;
pub use source::options::LoadOptions;
pub use source::placeholder::Env;
