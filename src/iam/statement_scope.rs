//! The `Resource` and `Condition` elements of a policy statement.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// Actions with equal scopes share a statement. The default scope is empty and allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StatementScope {
    resources: BTreeSet<String>,
    condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Condition {
    operator: &'static str,
    key: &'static str,
    values: BTreeSet<String>,
}

impl StatementScope {
    pub fn new(resources: impl IntoIterator<Item = String>) -> StatementScope {
        StatementScope { resources: resources.into_iter().collect(), condition: None }
    }

    /// Returns an empty scope if `values` is empty, because no request could satisfy the condition.
    pub fn with_condition(
        self,
        operator: &'static str,
        key: &'static str,
        values: impl IntoIterator<Item = String>,
    ) -> StatementScope {
        let values: BTreeSet<_> = values.into_iter().collect();
        if values.is_empty() {
            return StatementScope::default();
        }
        StatementScope { condition: Some(Condition { operator, key, values }), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty()
    }

    pub fn build_statement(&self, actions: &BTreeSet<&str>) -> Value {
        let mut statement =
            json!({"Effect": "Allow", "Action": actions, "Resource": self.resources});
        if let Some(Condition { operator, key, values }) = &self.condition {
            statement["Condition"] = json!({*operator: {*key: values}});
        }
        statement
    }
}
