//! Registers a task definition, unless ECS already has an equal one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::lock::Mutex;

use crate::ecs_schema::hash_definition;
use crate::executor::Context;
use crate::model::api::{DescribeTaskDefinition, RegisterTaskDefinition, RegisteredTaskDefinition};
use crate::model::{ApiError, ApiErrorKind, DefinitionArn, Diagnostic, TaskDefinition};
use crate::rate_limit::Priority;
use crate::rollout::DefinitionRef;

/// Retry timeouts of RegisterTaskDefinition: for transient errors, and for throttling.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
const THROTTLED_RETRY_TIMEOUT: Duration = Duration::from_secs(3600);
const CONFLICT_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DefinitionRegistrar {
    /// One lock per family, because ECS rejects concurrent registrations in a family.
    family_locks: RefCell<BTreeMap<String, Rc<Mutex<()>>>>,
}

impl From<&RegisteredTaskDefinition> for DefinitionRef {
    fn from(
        RegisteredTaskDefinition { arn, definition, .. }: &RegisteredTaskDefinition,
    ) -> DefinitionRef {
        DefinitionRef {
            arn: arn.clone(),
            hash: hash_definition(definition),
            summary: definition.to_summary(),
        }
    }
}

/// Describes task definition `name`. Returns `None` if it does not exist.
pub async fn describe_definition(
    cx: &Context,
    name: &str,
) -> Result<Option<RegisteredTaskDefinition>, ApiError> {
    match cx.send_with_retry(DescribeTaskDefinition { name: name.to_owned() }).await {
        Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => Ok(None),
        response => response.map(Some),
    }
}

impl DefinitionRegistrar {
    /// Returns an ACTIVE task definition equal to `definition`, and registers one if necessary.
    /// `reusable_arn` is a definition that was equal when it was last used.
    pub async fn ensure_registered(
        &self,
        cx: &Context,
        definition: &TaskDefinition,
        reusable_arn: Option<&DefinitionArn>,
    ) -> Result<DefinitionRef, Diagnostic> {
        let (cx, hash) = (cx.with_priority(Priority::Rollout), hash_definition(definition));
        let build_reference =
            |arn| DefinitionRef { arn, hash: hash.clone(), summary: definition.to_summary() };
        if let Some(arn) = reusable_arn
            && describe_definition(&cx, arn)
                .await?
                .is_some_and(|registered_definition| registered_definition.is_active)
        {
            return Ok(build_reference(arn.clone()));
        }
        let family_lock = self
            .family_locks
            .borrow_mut()
            .entry(definition.get_family().to_owned())
            .or_default()
            .clone();
        let _family_guard = family_lock.lock().await;
        let (mut failing_since, mut is_possibly_registered) = (None, true);
        loop {
            // RegisterTaskDefinition has no idempotency token, so after a lost response the
            // family's latest revision shows whether the call was applied.
            if is_possibly_registered
                && let Some(latest_definition) =
                    describe_definition(&cx, definition.get_family()).await?
                && latest_definition.is_active
                && hash_definition(&latest_definition.definition) == hash
            {
                return Ok(build_reference(latest_definition.arn));
            }
            let error = match cx
                .send_once(RegisterTaskDefinition { definition: definition.clone() })
                .await
            {
                Ok(registered_definition) => return Ok(build_reference(registered_definition.arn)),
                Err(error) => error,
            };
            is_possibly_registered = error.kind != ApiErrorKind::Throttled;
            let retry_timeout = match error.kind {
                ApiErrorKind::Throttled => THROTTLED_RETRY_TIMEOUT,
                ApiErrorKind::Unavailable | ApiErrorKind::Conflict | ApiErrorKind::Credentials => {
                    RETRY_TIMEOUT
                }
                _ => Duration::ZERO,
            };
            if cx.now() - *failing_since.get_or_insert(cx.now()) >= retry_timeout {
                return Err(error.into());
            }
            if error.kind == ApiErrorKind::Conflict {
                cx.sleep(CONFLICT_RETRY_DELAY).await;
            }
        }
    }
}
