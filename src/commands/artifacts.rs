//! Checks that the ECR images and log groups of task definitions exist, before any task is
//! launched.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::awslogs::AwslogsOptions;
use crate::executor::Context;
use crate::model::api::{DescribeImages, DescribeLogGroups, Page};
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, CallerIdentity, Diagnostic, EcrImage, ServiceSpec,
};

/// The checks are optional, so short timeouts keep them from delaying a deployment.
const RETRY_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_CONCURRENT_CHECKS: usize = 16;
/// An account may have thousands of unrelated log groups, so the listing reads at most one page per
/// this many required groups.
const REQUIRED_GROUPS_PER_PAGE: usize = 8;

/// The repository prefixes that ECR suggests for pull-through caches. A cache contains an image
/// only after its first pull.
const CACHE_PREFIXES: [&str; 12] = [
    "azure",
    "chainguard",
    "docker-hub",
    "dockerhub",
    "ecr",
    "ecr-public",
    "ghcr",
    "github",
    "gitlab",
    "k8s",
    "kubernetes",
    "quay",
];

/// Maps each image or log group to the labels of the containers that require it.
type ContainersByArtifact = BTreeMap<String, Vec<String>>;

pub async fn check_artifacts(
    cx: &Context,
    identity: &CallerIdentity,
    specs: &[&ServiceSpec],
) -> Vec<Diagnostic> {
    let cx = &cx.with_retry_timeout(RETRY_TIMEOUT);
    let (mut images, mut groups) = (ContainersByArtifact::new(), ContainersByArtifact::new());
    for spec in specs {
        for container in spec.task_definition.list_containers() {
            let name = container["name"].as_str().unwrap_or_default();
            let container_label = format!("container {name} of {}", spec.key);
            let image = container["image"].as_str().unwrap_or_default();
            if EcrImage::parse(image)
                .is_some_and(|image| is_local_ecr_image(&image, &identity.account, cx.get_region()))
            {
                images.entry(image.to_owned()).or_default().push(container_label.clone());
            }
            if let Some(log_options) = AwslogsOptions::from_container(container)
                && log_options.is_in_region(cx.get_region())
                && !log_options.creates_group
            {
                groups.entry(log_options.group).or_default().push(container_label);
            }
        }
    }
    let has_image = async |name: &str| match EcrImage::parse(name) {
        Some(image) => cx.send_with_retry(DescribeImages { image }).await.map(|_| true),
        None => Ok(true),
    };
    let (images, groups) = futures::join!(
        find_missing_artifacts(cx, "images", ApiOperation::DescribeImages, &images, has_image),
        find_missing_log_groups(cx, groups),
    );
    let images = images.into_iter().map(|(name, containers)| {
        let path = name.split_once('/').map_or(name, |(_, path)| path);
        Diagnostic::from_invalid_input(format!(
            "this account's ECR has no image {path}, required by {containers}"
        ))
        .with_hint(
            "check the tag in `image`, and push the image first; for a pull-through cache, pull the \
             image once first",
        )
    });
    let groups = groups.into_iter().map(|containers| {
        Diagnostic::from_invalid_input(format!(
            "the log group of {containers} does not exist in {}",
            cx.get_region()
        ))
        .with_hint("create the group that `awslogs-group` names, or set `awslogs-create-group`")
    });
    images.chain(groups).collect()
}

/// Returns the formatted container list of each log group that is confirmed not to exist.
async fn find_missing_log_groups(cx: &Context, mut groups: ContainersByArtifact) -> Vec<String> {
    let operation = ApiOperation::DescribeLogGroups;
    let listing_result =
        read_with_timeout(cx, operation, remove_listed_groups(cx, &mut groups)).await;
    let has_group = async |group: &str| {
        // An error that failed the listing would also fail this call.
        listing_result.clone()?;
        // DescribeLogGroups sorts by name, so a group equal to the prefix is on the first page.
        let page = cx
            .send_with_retry(DescribeLogGroups { prefix: group.into(), page_token: None })
            .await?;
        Ok(page.items.iter().any(|name| name == group))
    };
    let missing_artifacts =
        find_missing_artifacts(cx, "log groups", operation, &groups, has_group).await;
    missing_artifacts.into_iter().map(|(_, containers)| containers).collect()
}

async fn read_with_timeout<T>(
    cx: &Context,
    operation: ApiOperation,
    read_future: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let build_timeout_error = || {
        let message = format!("no response within {} s", RESPONSE_TIMEOUT.as_secs());
        Err(ApiError::new(ApiErrorKind::Unavailable, operation, message))
    };
    cx.run_with_deadline(cx.now() + RESPONSE_TIMEOUT, read_future)
        .await
        .unwrap_or_else(build_timeout_error)
}

/// Removes from `groups` those that a listing by common prefix returns. The page count is limited,
/// so that the listing stays cheaper than one call per group.
async fn remove_listed_groups(
    cx: &Context,
    groups: &mut ContainersByArtifact,
) -> Result<(), ApiError> {
    let boundary_names = groups.keys().next().zip(groups.keys().next_back());
    let character_pairs = boundary_names
        .into_iter()
        .flat_map(|(first_name, last_name)| first_name.chars().zip(last_name.chars()));
    let prefix = character_pairs
        .take_while(|(first_character, last_character)| first_character == last_character)
        .map(|(character, _)| character)
        .collect();
    let mut request = DescribeLogGroups { prefix, page_token: None };
    for _ in 0..groups.len() / REQUIRED_GROUPS_PER_PAGE {
        let Page { items: listed_group_names, next_token } =
            cx.send_with_retry(request.clone()).await?;
        groups.retain(|name, _| !listed_group_names.contains(name));
        if next_token.is_none() || groups.is_empty() {
            break;
        }
        request.page_token = next_token;
    }
    Ok(())
}

/// Returns the `required_artifacts` that are confirmed not to exist, each with its formatted
/// container list. Emits a note if an error prevents a check.
async fn find_missing_artifacts<'a>(
    cx: &Context,
    artifact_kind: &str,
    operation: ApiOperation,
    required_artifacts: &'a ContainersByArtifact,
    check_exists: impl AsyncFn(&str) -> Result<bool, ApiError>,
) -> Vec<(&'a str, String)> {
    let check_exists = &check_exists;
    let mut responses = stream::iter(required_artifacts)
        .map(|(name, containers)| async move {
            (name.as_str(), containers, read_with_timeout(cx, operation, check_exists(name)).await)
        })
        .buffered(MAX_CONCURRENT_CHECKS);
    let (mut missing_artifacts, mut checked_count, mut error_kind) = (Vec::new(), 0, None);
    while let Some((name, containers, response)) = responses.next().await {
        match response {
            Ok(true) => {}
            Ok(false) | Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {
                missing_artifacts.push((name, format_containers(containers)));
            }
            // IAM can allow one repository and deny another. Any other error would recur.
            Err(ApiError { kind: api_error_kind, .. })
                if api_error_kind == ApiErrorKind::Denied
                    && operation == ApiOperation::DescribeImages =>
            {
                error_kind = Some(api_error_kind);
                continue;
            }
            Err(ApiError { kind: api_error_kind, .. }) => {
                error_kind = Some(api_error_kind);
                break;
            }
        }
        checked_count += 1;
    }
    if let Some(api_error_kind) = error_kind {
        // The AWS error message is omitted, because it may contain a log group name.
        let reason =
            if api_error_kind == ApiErrorKind::Denied { "was denied" } else { "is not available" };
        let (skipped_count, total_count) =
            (required_artifacts.len() - checked_count, required_artifacts.len());
        cx.emit_note(
            None,
            format!(
                "skipped the check of {skipped_count} of {total_count} {artifact_kind}: \
         {operation} {reason}"
            ),
        );
    }
    missing_artifacts
}

fn format_containers(containers: &[String]) -> String {
    let listed_containers = containers.iter().take(3).join(", ");
    match containers.len().saturating_sub(3) {
        0 => listed_containers,
        omitted_count => format!("{listed_containers} and {omitted_count} more"),
    }
}

/// Whether `image` must exist before a pull: it is in this account and Region, and not in a cache.
fn is_local_ecr_image(image: &EcrImage, account: &str, region: &str) -> bool {
    let is_cache = image
        .repository
        .split_once('/')
        .is_some_and(|(prefix, _)| CACHE_PREFIXES.contains(&prefix));
    image.account == account && image.region == region && !is_cache
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_only_own_registry_outside_pull_through_caches() {
        for (image, expected) in [
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com/web:1", true),
            ("444455556666.dkr.ecr.eu-west-1.amazonaws.com/web:1", false),
            ("111122223333.dkr.ecr.us-east-1.amazonaws.com/web:1", false),
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com/docker-hub/library/nginx:1", false),
        ] {
            let parsed_image = EcrImage::parse(image).unwrap();
            assert_eq!(
                is_local_ecr_image(&parsed_image, "111122223333", "eu-west-1"),
                expected,
                "{image}"
            );
        }
    }
}
