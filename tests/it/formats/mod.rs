//! Compatibility with the stored formats that commit d212583 recorded in `tests/fixtures/d212583`.

mod comparison;
mod fingerprints;
mod fixtures;
mod output;
mod sandbox;
mod state_table;
mod workspace;
