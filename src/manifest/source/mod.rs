//! Parses files into `Node`s: discovery, decoding, YAML parsing and placeholder expansion.

mod ecspresso;
pub mod files;
pub mod literal;
pub mod node;
pub mod options;
pub mod placeholder;
pub mod reader;
pub mod truncation;
mod values;
pub mod yaml;
