//! Replaces the hashed Service Connect log options in a mutation with their plaintext values.

use crate::controller::cache::ServiceInventory;
use crate::executor::Context;
use crate::model::api::DescribeTaskDefinition;
use crate::model::{ApiError, ApiErrorKind, Diagnostic, LogOptions};
use crate::planner::{MutationKind, ServiceMutation};

pub fn find_hashed_log_options(mutation: &ServiceMutation) -> Option<LogOptions> {
    match &mutation.kind {
        MutationKind::Create(fields) | MutationKind::Update(fields) => {
            LogOptions::from_fields(fields).filter(LogOptions::is_hashed)
        }
        MutationKind::Delete => None,
    }
}

/// Returns false if `mutation` has hashed log options that `plaintext_options` does not match.
pub fn restore_log_options(
    mutation: &mut ServiceMutation,
    plaintext_options: Option<&LogOptions>,
) -> bool {
    let Some(hashed_options) = find_hashed_log_options(mutation) else { return true };
    match (plaintext_options, &mut mutation.kind) {
        (Some(plaintext_options), MutationKind::Create(fields) | MutationKind::Update(fields))
            if plaintext_options.to_hashed() == hashed_options =>
        {
            plaintext_options.write_to_fields(fields);
            true
        }
        _ => false,
    }
}

/// The plaintext of `hashed_options`, from the observed ECS service or from the task definition that stores
/// it.
pub async fn load_log_options(
    cx: &Context,
    inventory: &ServiceInventory,
    hashed_options: &LogOptions,
) -> Result<LogOptions, Diagnostic> {
    let is_match = |options: &LogOptions| options.to_hashed() == *hashed_options;
    let live_options = (inventory.get_observations().ecs_service.as_ref())
        .and_then(|observation| observation.service.as_ref())
        .and_then(|service| LogOptions::from_fields(&service.document))
        .filter(is_match);
    let arn =
        inventory.get_record().log_option_definitions.get(&hashed_options.compute_id()).cloned();
    let plaintext_options = match (live_options, arn) {
        (None, Some(arn)) => {
            match cx.send_with_retry(DescribeTaskDefinition { name: arn.to_string() }).await {
                Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => None,
                response => LogOptions::from_definition(&response?.definition),
            }
        }
        (live_options, _) => live_options,
    };
    plaintext_options.filter(is_match).ok_or_else(|| {
        let message =
            "no task definition contains the values of this revision's Service Connect log options";
        Diagnostic::new(message)
            .with_hint("run `ecs-roll apply` with the manifest of the requested revision")
    })
}
