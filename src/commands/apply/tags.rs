//! Detects image tags that resolve to another digest than the one that was last deployed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use super::intent::ServiceIntent;
use super::moved_tags::MovedTags;
use crate::commands::action::Action;
use crate::commands::running_digests::{DigestQuery, read_running_digests};
use crate::controller::Controller;
use crate::model::api::DescribeImages;
use crate::model::{
    ApiError, ApiErrorKind, Diagnostic, Digests, EcrImage, get_image_repository,
    has_digest_conflict,
};
use crate::rollout::Revision;

const RETRY_TIMEOUT: Duration = Duration::from_secs(20);

/// Maps an image reference, as written in the task definition, to its digest.
pub type TagDigests = BTreeMap<String, String>;

/// The source of the current digest of a tag.
#[derive(Clone, Debug, Default)]
pub enum TagLookup {
    #[default]
    Ecr,
    /// ECR is not read. A tag that is absent from the map is treated as unchanged.
    Known(TagDigests),
}

/// Sets `moved_tags` and recomputes the action of each intent whose tags resolve to new digests.
/// Returns the resolved digests.
pub async fn compare_tags(
    controller: &Controller,
    intents: &mut [ServiceIntent],
    lookup: TagLookup,
) -> Result<TagDigests, Diagnostic> {
    let mut resolver = match lookup {
        TagLookup::Known(digests) => TagResolver { digests, can_read_ecr: false },
        TagLookup::Ecr => TagResolver { digests: TagDigests::new(), can_read_ecr: true },
    };
    compare_deployed_revisions(controller, intents, &mut resolver).await?;
    compare_adopted_tasks(controller, intents, &mut resolver).await?;
    Ok(resolver.digests)
}

/// Compares only the intents whose task definition is already deployed. A new definition is an
/// update regardless of its digests.
async fn compare_deployed_revisions(
    controller: &Controller,
    intents: &mut [ServiceIntent],
    resolver: &mut TagResolver,
) -> Result<(), Diagnostic> {
    let deployed_intents =
        intents.iter().filter(|intent| intent.find_deployed_revision().is_some());
    resolver.resolve_tags(controller, deployed_intents).await?;
    let build_query = |intent: &ServiceIntent| build_deployed_query(intent, resolver);
    let mut running_digests = read_digests_by_index(controller, intents, build_query).await?;
    for (index, intent) in intents.iter_mut().enumerate() {
        let running_digests = running_digests.remove(&index).unwrap_or_default();
        intent.live_state.set_running_digests(running_digests.clone());
        let Some(Revision { digests: recorded_digests, .. }) = intent.find_deployed_revision()
        else {
            continue;
        };
        let deployed_digests =
            if recorded_digests.is_empty() { running_digests } else { recorded_digests };
        let resolved_digests = resolver.get_container_digests(intent);
        if has_digest_conflict(&deployed_digests, &resolved_digests) {
            intent.moved_tags = Some(MovedTags::new(deployed_digests, resolved_digests));
            intent.update_action();
        }
    }
    Ok(())
}

/// A `direct` rollout adopts running tasks that have its revision ID, which exist if the state
/// table was restored or deleted. If their digests differ from the resolved tags, reserves that ID
/// so that the rollout uses another.
async fn compare_adopted_tasks(
    controller: &Controller,
    intents: &mut [ServiceIntent],
    resolver: &mut TagResolver,
) -> Result<(), Diagnostic> {
    let mut has_conflict = true;
    while std::mem::take(&mut has_conflict) {
        let build_query = |intent: &ServiceIntent| build_adoption_query(intent, resolver);
        let running_digests = read_digests_by_index(controller, intents, build_query).await?;
        resolver
            .resolve_tags(
                controller,
                running_digests.keys().filter_map(|index| intents.get(*index)),
            )
            .await?;
        for (index, intent) in intents.iter_mut().enumerate() {
            let Some(running_digests) = running_digests.get(&index) else { continue };
            let resolved_digests = resolver.get_container_digests(intent);
            if has_digest_conflict(running_digests, &resolved_digests) {
                let restart_count = intent.compute_restart_count(intent.get_record());
                let build_moved_tags = || MovedTags::new(running_digests.clone(), resolved_digests);
                intent
                    .moved_tags
                    .get_or_insert_with(build_moved_tags)
                    .reserved_restarts
                    .push(restart_count);
                intent.update_action();
                has_conflict = true;
            }
        }
    }
    Ok(())
}

/// Whether `intent` has a `latest` tag that `compare_tags` could not compare.
pub fn has_unchecked_latest_tag(intent: &ServiceIntent, tag_digests: &TagDigests) -> bool {
    intent.summary.containers.iter().any(|container| {
        let is_latest = matches!(
            container.image.strip_prefix(get_image_repository(&container.image)),
            Some("" | ":latest")
        );
        is_latest
            && !(container.is_digest_pinning_enabled && tag_digests.contains_key(&container.image))
    })
}

struct TagResolver {
    digests: TagDigests,
    can_read_ecr: bool,
}

impl TagResolver {
    fn get_container_digests(&self, intent: &ServiceIntent) -> Digests {
        let pinned_containers = intent
            .summary
            .containers
            .iter()
            .filter(|container| container.is_digest_pinning_enabled);
        pinned_containers
            .filter_map(|container| {
                Some((container.name.clone(), self.digests.get(&container.image)?.clone()))
            })
            .collect()
    }

    /// Lists the ECR images of `intent` whose digests have not been resolved.
    fn list_unresolved_tags(&self, intent: &ServiceIntent) -> Vec<EcrImage> {
        let containers = intent.summary.containers.iter().filter(|container| {
            self.can_read_ecr
                && container.is_digest_pinning_enabled
                && !self.digests.contains_key(&container.image)
        });
        containers.filter_map(|container| EcrImage::parse(&container.image)).collect()
    }

    async fn resolve_tags(
        &mut self,
        controller: &Controller,
        intents: impl Iterator<Item = &ServiceIntent>,
    ) -> Result<(), Diagnostic> {
        let images = intents.flat_map(|intent| self.list_unresolved_tags(intent));
        let cx = &controller.cx.with_retry_timeout(RETRY_TIMEOUT);
        let lookups = images.unique_by(|image| image.name.clone()).map(async |image| {
            let name = image.name.clone();
            match controller.skip_if_denied(cx.send_with_retry(DescribeImages { image }).await) {
                Ok(digest) => Ok(digest.map(|digest| (name, digest))),
                // A lifecycle policy can remove the tag of an image that still runs.
                Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => Ok(None),
                Err(error) => {
                    let message = format!("cannot resolve the digest of image tag {name}: {error}");
                    Err(Diagnostic { message, ..error.into() })
                }
            }
        });
        let resolved_digests = try_join_all(lookups).await?;
        self.digests.extend(resolved_digests.into_iter().flatten());
        Ok(())
    }
}

/// Selects the deployed tasks, if a comparison or a rollback needs digests that the record lacks.
fn build_deployed_query(intent: &ServiceIntent, resolver: &TagResolver) -> Option<DigestQuery> {
    let is_compared = !resolver.get_container_digests(intent).is_empty();
    match intent.get_live_service() {
        Some(live_service) if live_service.has_recorded_digests(intent.get_record()) => None,
        Some(live_service) => DigestQuery::from_live_service(live_service)
            .filter(|_| is_compared || intent.action == Action::Update),
        None => {
            let revision = intent
                .find_deployed_revision()
                .filter(|revision| is_compared && revision.digests.is_empty())?;
            Some(DigestQuery::from_revision(
                &intent.spec.key,
                &revision.id,
                &revision.definition_summary,
            ))
        }
    }
}

/// Selects the tasks of the revision that a `direct` release requests, if its tags can be compared.
fn build_adoption_query(intent: &ServiceIntent, resolver: &TagResolver) -> Option<DigestQuery> {
    let is_release = matches!(intent.action, Action::Create | Action::Update);
    let is_comparable = !resolver.list_unresolved_tags(intent).is_empty()
        || !resolver.get_container_digests(intent).is_empty();
    (intent.spec.scheduler.get_capabilities().launches_tasks && is_release && is_comparable).then(
        || {
            let id = intent.compute_revision_id(intent.compute_restart_count(intent.get_record()));
            DigestQuery::from_revision(&intent.spec.key, &id, &intent.summary)
        },
    )
}

/// Reads the digests of the running tasks that `build_query` selects, keyed by index in `intents`.
/// Omits empty results.
async fn read_digests_by_index(
    controller: &Controller,
    intents: &[ServiceIntent],
    build_query: impl Fn(&ServiceIntent) -> Option<DigestQuery>,
) -> Result<BTreeMap<usize, Digests>, ApiError> {
    let queries = intents.iter().enumerate().filter_map(|(index, intent)| {
        Some((&intent.spec.key.cluster, (index, build_query(intent)?)))
    });
    let queries_by_cluster =
        queries.into_group_map().into_iter().sorted_by_key(|(cluster, _)| *cluster);
    let read_futures = queries_by_cluster.map(async |(cluster, queries)| {
        let (indices, queries): (Vec<_>, Vec<_>) = queries.into_iter().unzip();
        Ok::<_, ApiError>(
            indices.into_iter().zip(read_running_digests(controller, cluster, &queries).await?),
        )
    });
    let digests = try_join_all(read_futures).await?.into_iter().flatten();
    Ok(digests.filter(|(_, digests)| !digests.is_empty()).collect())
}
