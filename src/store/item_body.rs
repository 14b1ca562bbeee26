//! Encodes and decodes the `body` attribute of an item.

use serde::Serialize;

use super::coordination_item::CoordinationItem;
use super::format::{BASE_FORMAT, HASHED_LOG_OPTIONS_FORMAT, MAX_FORMAT};
use super::state_v1::{ClaimV1, CoordinationItemV1, ServiceRecordV1};
use crate::model::api::{Item, ItemKey, TABLE_NAME, VersionToken};
use crate::model::{ClusterName, Diagnostic};
use crate::rollout::{Claim, ServiceRecord};

/// A type that is stored as the `body` of an item.
pub trait ItemBody: Sized {
    /// An item's ID is this prefix followed by the item's name.
    const ID_PREFIX: &str;

    fn encode_body(&self) -> String;

    fn decode_body(body: &str) -> serde_json::Result<Self>;

    /// The lowest format whose readers handle this value correctly.
    fn get_format(&self) -> u32 {
        BASE_FORMAT
    }

    /// False if this value belongs to another `cluster` or `name`, as in a copied item.
    fn is_stored_at(&self, _cluster: &ClusterName, _name: &str) -> bool {
        true
    }
}

impl ItemBody for ServiceRecord {
    const ID_PREFIX: &str = "service#";

    fn encode_body(&self) -> String {
        encode_json(&ServiceRecordV1::from(self.clone()))
    }

    fn decode_body(body: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<ServiceRecordV1>(body).map(Self::from)
    }

    fn get_format(&self) -> u32 {
        let mut log_options =
            self.revisions.iter().filter_map(|revision| revision.fields.get_log_options());
        if log_options.any(|options| options.is_hashed()) {
            HASHED_LOG_OPTIONS_FORMAT
        } else {
            BASE_FORMAT
        }
    }

    fn is_stored_at(&self, cluster: &ClusterName, name: &str) -> bool {
        self.key.cluster == *cluster && self.key.name.as_str() == name
    }
}

impl ItemBody for Claim {
    const ID_PREFIX: &str = "claim#";

    fn encode_body(&self) -> String {
        encode_json(&ClaimV1::from(self.clone()))
    }

    fn decode_body(body: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<ClaimV1>(body).map(Self::from)
    }
}

impl ItemBody for CoordinationItem {
    const ID_PREFIX: &str = "bulletin#";

    fn encode_body(&self) -> String {
        encode_json(&CoordinationItemV1::from(self.clone()))
    }

    fn decode_body(body: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<CoordinationItemV1>(body).map(Self::from)
    }

    fn is_stored_at(&self, _cluster: &ClusterName, name: &str) -> bool {
        self.format_name() == name
    }
}

fn encode_json(dto: &impl Serialize) -> String {
    // Serialization cannot fail, because every map key is a string.
    serde_json::to_string(dto).unwrap_or_default()
}

/// A decoded value, with the `version` on which a write that replaces it is conditional.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned<T> {
    pub value: T,
    pub version: VersionToken,
}

/// Fails if `item.format` exceeds `MAX_FORMAT`, or if `item.body` is not the `T` of `item.key`.
pub fn decode_item<T: ItemBody>(item: &Item) -> Result<Versioned<T>, Diagnostic> {
    let ItemKey { cluster, id } = &item.key;
    if item.format > MAX_FORMAT {
        let message = format!(
            "`{id}` in cluster {cluster} was written by a newer ecs-roll version (format {}; this version reads up to format {MAX_FORMAT})",
            item.format
        );
        return Err(Diagnostic::new(message).with_hint("upgrade ecs-roll"));
    }
    let name = id.strip_prefix(T::ID_PREFIX).unwrap_or_default();
    // serde's error message is not shown: it may quote the body, including a `preDeploy` command.
    let cause_suffix = match T::decode_body(&item.body) {
        Ok(decoded_body) if decoded_body.is_stored_at(cluster, name) => {
            return Ok(Versioned { value: decoded_body, version: item.version });
        }
        Ok(_) => ": the `body` attribute belongs to another item".to_owned(),
        Err(_) if item.body.is_empty() => {
            ": the `body` or `format` attribute is missing".to_owned()
        }
        Err(error) => format!(" at column {}", error.column()),
    };
    let hint = format!(
        "restore item `{id}` of the DynamoDB table `{TABLE_NAME}`, or delete the item and run `ecs-roll apply`"
    );
    Err(Diagnostic::new(format!("`{id}` in cluster {cluster} is corrupt{cause_suffix}"))
        .with_hint(hint))
}
