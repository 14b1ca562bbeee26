//! Typed, versioned access to the DynamoDB state table.

mod coordination_item;
pub mod fingerprint_v1;
mod format;
mod item_body;
mod repository;
pub mod state_v1;
mod table;
#[cfg(test)]
mod tests;

pub use coordination_item::{CoordinationItem, Heartbeat};
pub use format::{BASE_FORMAT, HASHED_LOG_OPTIONS_FORMAT, MAX_FORMAT};
pub use item_body::{ItemBody, Versioned, decode_item};
pub use repository::{CLAIMS, COORDINATION_ITEMS, ItemRepository, SERVICES, build_write_condition};
