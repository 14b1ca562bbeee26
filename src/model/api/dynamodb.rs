//! Requests to the DynamoDB state table. Reads are strongly consistent. Item operations fail with
//! `NotFound` if the table does not exist.

use serde::{Deserialize, Serialize};

use crate::model::ClusterName;

pub const TABLE_NAME: &str = "ecs-roll";

/// DynamoDB's item size limit.
pub const MAX_ITEM_BYTES: usize = 400 * 1024;

/// `cluster` is the partition key, so that IAM can restrict a pipeline to one cluster's items.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ItemKey {
    pub cluster: ClusterName,
    pub id: String,
}

/// A random value generated for each write, so that a writer can detect that its write was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionToken(pub u64);

impl VersionToken {
    /// The version of an item that has no numeric `stamp` attribute.
    pub const MISSING: VersionToken = VersionToken(0);
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub key: ItemKey,
    #[serde(rename = "stamp")]
    pub version: VersionToken,
    pub format: u32,
    /// JSON. Empty if the item has no `body` or no `format` attribute.
    pub body: String,
}

/// Creates the table with deletion protection. The reply is `false` if the table already exists.
/// Item operations fail with `NotFound` until the table is ACTIVE.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable;

/// Enables point-in-time recovery. Fails with `Unavailable` for some seconds after `CreateTable`.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateContinuousBackups;

#[derive(Clone, Debug, PartialEq)]
pub struct GetItem {
    pub key: ItemKey,
}

/// Lists the items of `cluster` whose IDs start with `prefix`, sorted by ID.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub cluster: ClusterName,
    pub prefix: String,
    pub page_token: Option<String>,
}

/// Fails with `Conflict` if `condition` is false. A stored item that already has `item.version`
/// satisfies every condition, so the call is idempotent.
#[derive(Clone, Debug, PartialEq)]
pub struct PutItem {
    pub item: Item,
    pub condition: WriteCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteCondition {
    Unconditional,
    Absent,
    Version(VersionToken),
}

/// Succeeds if the item has `version` or does not exist, and otherwise fails with `Conflict`.
#[derive(Clone, Debug, PartialEq)]
pub struct DeleteItem {
    pub key: ItemKey,
    pub version: VersionToken,
}
