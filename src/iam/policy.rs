//! Builds the policy document.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::role::IamRole;
use super::scope_resolver::ScopeResolver;
use super::statement_scope::StatementScope;
use crate::model::{AccountSpec, ApiOperation, Diagnostic, ServiceSpec};

/// IAM's size limit for a managed policy, excluding whitespace.
const MAX_MANAGED_POLICY_CHARS: usize = 6144;

/// ARNs contain the ID and the Region of `account`, or `*` for either that is not set.
pub fn build_iam_policy(services: &[ServiceSpec], account: &AccountSpec, role: IamRole) -> Value {
    let resolver = ScopeResolver::new(services, account, role);
    let can_write = role != IamRole::Reader;
    let mut permissions: Vec<_> = ApiOperation::iter()
        .filter(|operation| can_write || !operation.is_write())
        .map(ApiOperation::get_spec)
        .map(|spec| (spec.iam_action, resolver.resolve_scope(spec.iam_scope)))
        .collect();
    if can_write {
        permissions.extend(resolver.list_dependent_actions());
    }
    let mut actions_by_scope = BTreeMap::<StatementScope, BTreeSet<&str>>::new();
    for (action, scope) in permissions.into_iter().filter(|(_, scope)| !scope.is_empty()) {
        actions_by_scope.entry(scope).or_default().insert(action);
    }
    let statements: Vec<_> =
        actions_by_scope.iter().map(|(scope, actions)| scope.build_statement(actions)).collect();
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// Returns a warning if `policy` exceeds IAM's size limit for a managed policy.
pub fn check_iam_policy_size(policy: &Value) -> Option<Diagnostic> {
    let char_count = policy.to_string().len();
    (char_count > MAX_MANAGED_POLICY_CHARS).then(|| {
        Diagnostic::new(format!(
            "the IAM policy has {char_count} characters; the limit for a managed policy is \
             {MAX_MANAGED_POLICY_CHARS}"
        ))
        .with_hint("generate one policy for each subset of the manifests, and attach every policy")
    })
}
