//! Generates the least-privilege IAM policy for a set of manifests from the operation table.

mod arn_builder;
mod policy;
mod role;
mod scope_resolver;
mod service_usage;
mod statement_scope;
#[cfg(test)]
mod tests;

pub use policy::{build_iam_policy, check_iam_policy_size};
pub use role::IamRole;
