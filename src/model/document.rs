//! Untyped JSON objects, and the differences between two of them.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A JSON object with ECS's field names, passed through without a typed model.
///
/// It may contain environment values and log options, so `Debug` prints only its keys.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Document(pub Map<String, Value>);

impl Document {
    /// Wraps `value` if it is an object, and otherwise returns an empty document.
    pub fn from_value(value: Value) -> Document {
        match value {
            Value::Object(fields) => Document(fields),
            _ => Document::default(),
        }
    }

    pub fn get_string(&self, field: &str) -> Option<&str> {
        self.get(field)?.as_str()
    }
}

impl Deref for Document {
    type Target = Map<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Document {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}

/// One entry of a diff. `old_value` and `new_value` never contain a secret value, so they are safe to
/// print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// For example `containerDefinitions[app].environment.DATABASE_URL`.
    pub path: String,
    pub kind: ChangeKind,
    pub old_value: Option<String>,
    pub new_value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}
