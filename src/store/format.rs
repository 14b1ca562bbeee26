//! The values of an item's `format` attribute, which names the oldest reader that may use the item.

/// The format of an item that uses no later feature. Every version reads it.
pub const BASE_FORMAT: u32 = 1;
/// The format of a record with hashed log options, which a format 1 reader would send to ECS.
pub const HASHED_LOG_OPTIONS_FORMAT: u32 = 2;
/// The highest format that this version reads. `decode_item` rejects an item with a higher one.
pub const MAX_FORMAT: u32 = HASHED_LOG_OPTIONS_FORMAT;
