//! Service Connect log options. Their values can be credentials, such as `splunk-token`.
//!
//! A record stores only a hash of each value. Like container log options, the plaintext is stored
//! in a task definition: in a Docker label, on a copy of the service's task definition.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Document, TaskDefinition};

const SERVICE_CONNECT_FIELD: &str = "serviceConnectConfiguration";
const OPTIONS_POINTER: &str = "/logConfiguration/options";
const HASH_PREFIX: &str = "ecs-roll:sha256:";
const OPTIONS_LABEL: &str = "ecs-roll.service-connect-log-options";

/// A non-empty `serviceConnectConfiguration.logConfiguration.options`, in plaintext or hashed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogOptions(Document);

impl LogOptions {
    /// `fields` holds the top-level fields of an ECS service.
    pub fn from_fields(fields: &Document) -> Option<LogOptions> {
        let options = fields.get(SERVICE_CONNECT_FIELD)?.pointer(OPTIONS_POINTER)?.as_object()?;
        (!options.is_empty()).then(|| LogOptions(Document(options.clone())))
    }

    /// Reads the label that `add_to_definition` wrote.
    pub fn from_definition(definition: &TaskDefinition) -> Option<LogOptions> {
        let label = definition
            .list_containers()
            .find_map(|container| container["dockerLabels"][OPTIONS_LABEL].as_str());
        serde_json::from_str(label?).ok().map(LogOptions)
    }

    pub fn is_hashed(&self) -> bool {
        self.0.values().all(is_hash)
    }

    /// Idempotent: a value that is already a hash is kept.
    pub fn to_hashed(&self) -> LogOptions {
        let mut hashed_options = self.clone();
        for option_value in
            hashed_options.0.values_mut().filter(|option_value| !is_hash(option_value))
        {
            *option_value = format!("{HASH_PREFIX}{}", compute_sha256(option_value)).into();
        }
        hashed_options
    }

    /// An ID that is equal for the plaintext and the hashed form of the same options.
    pub fn compute_id(&self) -> String {
        let mut hashed_options = Value::Object(self.to_hashed().0.0);
        hashed_options.sort_all_objects();
        compute_sha256(&hashed_options)
    }

    /// Replaces the options in `fields`, if it has any.
    pub fn write_to_fields(&self, fields: &mut Document) {
        if let Some(options) = fields
            .get_mut(SERVICE_CONNECT_FIELD)
            .and_then(|field| field.pointer_mut(OPTIONS_POINTER))
        {
            *options = Value::Object(self.0.0.clone());
        }
    }

    /// Adds the options to the first container of `definition`, as a Docker label.
    pub fn add_to_definition(&self, definition: &mut TaskDefinition) {
        let containers = definition.0.get_mut("containerDefinitions");
        let first_container =
            containers.and_then(|containers| containers.get_mut(0)).and_then(Value::as_object_mut);
        let Some(container) = first_container else { return };
        let mut labels = Document::from_value(container.remove("dockerLabels").unwrap_or_default());
        labels.insert(OPTIONS_LABEL.to_owned(), Value::Object(self.0.0.clone()).to_string().into());
        container.insert("dockerLabels".to_owned(), Value::Object(labels.0));
    }
}

fn is_hash(option_value: &Value) -> bool {
    option_value.as_str().is_some_and(|text| text.starts_with(HASH_PREFIX))
}

fn compute_sha256(json: &Value) -> String {
    hex::encode(Sha256::digest(json.to_string()))
}
