//! For `#[serde(with = "…")]`: serializes an `Option<Arc<ServiceRecord>>` field in the stored format.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::record::ServiceRecordV1;
use crate::rollout::ServiceRecord;

pub fn serialize<S: Serializer>(
    record: &Option<Arc<ServiceRecord>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    record.as_deref().cloned().map(ServiceRecordV1::from).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Arc<ServiceRecord>>, D::Error> {
    let dto = Option::<ServiceRecordV1>::deserialize(deserializer)?;
    Ok(dto.map(|dto| Arc::new(dto.into())))
}
