//! Types of manifest fields. They determine coercion, error messages, field order and the JSON
//! Schema.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::format::StringFormat;
use crate::model::{RolloutPolicy, Scheduler};

#[derive(Clone)]
pub enum FieldType {
    String,
    /// A string that must match the format.
    Formatted(&'static StringFormat),
    /// Like `Formatted`, but the value may also be written as a number.
    Quantity(&'static StringFormat),
    Enum(&'static [&'static str]),
    Integer(RangeInclusive<i64>),
    Number,
    Boolean,
    List(Box<FieldType>),
    /// A map with user-defined keys.
    Map(Box<FieldType>),
    Struct(Vec<FieldSpec>),
    /// Any JSON.
    Any,
    /// Not coerced: the field is read by other code, or ignored.
    Skipped,
}

impl FieldType {
    pub const COUNT: FieldType = FieldType::Integer(0..=i32::MAX as i64);

    pub fn new_list(item_type: FieldType) -> FieldType {
        FieldType::List(Box::new(item_type))
    }

    pub fn get_fields(&self) -> &[FieldSpec] {
        match self {
            FieldType::Struct(fields) => fields,
            _ => &[],
        }
    }

    /// Whether a struct at any depth of this type has a field called `name`.
    pub fn has_nested_field(&self, name: &str) -> bool {
        match self {
            FieldType::List(element_type) | FieldType::Map(element_type) => {
                element_type.has_nested_field(name)
            }
            _ => self
                .get_fields()
                .iter()
                .any(|field| field.name == name || field.field_type.has_nested_field(name)),
        }
    }

    pub fn find_field(&self, name: &str) -> Option<&FieldSpec> {
        self.get_fields().iter().find(|field| field.name == name)
    }
}

/// One row of the field table.
#[derive(Clone)]
pub struct FieldSpec {
    pub name: String,
    pub field_type: FieldType,
    pub is_required: bool,
    /// Part of the schema's description, and the hint when a required field is missing.
    pub help: Option<&'static str>,
    /// The default value, as the schema's description shows it.
    pub default: Option<String>,
    /// `None` if both schedulers support the field.
    pub restriction: Option<SchedulerRestriction>,
    /// `None` if the field is not a policy setting, or if reading it needs custom code.
    pub binding: Option<PolicyBinding>,
}

/// Under any scheduler other than `scheduler`, setting the field to anything but `false` is an
/// error with `hint`.
#[derive(Clone, Copy)]
pub struct SchedulerRestriction {
    pub scheduler: Scheduler,
    pub hint: &'static str,
}

/// Converts between a top-level field of a service's `spec` and a field of `RolloutPolicy`.
#[derive(Clone, Copy)]
pub struct PolicyBinding {
    /// Stores a value that has been coerced to the row's `field_type`.
    pub set_value: fn(&mut RolloutPolicy, &Value) -> serde_json::Result<()>,
    pub get_value: fn(&RolloutPolicy) -> Value,
}

impl FieldSpec {
    pub fn new(name: &str, field_type: FieldType) -> FieldSpec {
        FieldSpec {
            name: name.into(),
            field_type,
            is_required: false,
            help: None,
            default: None,
            restriction: None,
            binding: None,
        }
    }

    pub fn into_required(self) -> FieldSpec {
        FieldSpec { is_required: true, ..self }
    }

    pub fn with_help(self, help: &'static str) -> FieldSpec {
        FieldSpec { help: Some(help), ..self }
    }

    pub fn with_default(self, default_value: impl ToString) -> FieldSpec {
        FieldSpec { default: Some(default_value.to_string()), ..self }
    }

    pub fn with_scheduler(self, scheduler: Scheduler, hint: &'static str) -> FieldSpec {
        FieldSpec { restriction: Some(SchedulerRestriction { scheduler, hint }), ..self }
    }

    pub fn with_binding(self, binding: PolicyBinding) -> FieldSpec {
        FieldSpec { binding: Some(binding), ..self }
    }
}
