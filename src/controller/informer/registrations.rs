//! Polls one service's target groups and Cloud Map services.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::deployment_tracker::DeploymentTracker;
use super::registration_watch::{RegistrationWatch, RegistrationWatches, build_watches};
use super::task_discovery::track_tasks;
use crate::controller::cache::{AwsCache, ReconcileUrgency, ServiceInventory};
use crate::executor::{Context, run_until_cancelled};
use crate::inventory::{QuotaConsumer, QuotaKey, Readiness, TargetListing, TrafficSource};
use crate::model::api::{DescribeTargetGroupAttributes, DescribeTargetHealth, ListInstances};
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, Limit, RegistryArn, TargetGroupArn, TargetHealth, TaskId,
    Time, seconds, timing,
};
use crate::planner::quotas;
use crate::rate_limit::{Cost, Priority};

pub struct RegistrationInformer {
    cx: Context,
    cache: Rc<AwsCache>,
    inventory: Rc<ServiceInventory>,
    /// `Some` if ECS registers the tasks, so that each listing is only mirrored.
    deployment: Option<Rc<DeploymentTracker>>,
    watches: RefCell<RegistrationWatches>,
}

/// The result of one read of a traffic source.
struct ListingSummary {
    entry_count: usize,
    has_changed: bool,
    requested_at: Time,
}

impl RegistrationInformer {
    pub(super) fn new(
        cx: &Context,
        cache: &Rc<AwsCache>,
        inventory: &Rc<ServiceInventory>,
        deployment: Option<&Rc<DeploymentTracker>>,
    ) -> RegistrationInformer {
        RegistrationInformer {
            cx: cx.clone(),
            cache: cache.clone(),
            inventory: inventory.clone(),
            deployment: deployment.cloned(),
            watches: RefCell::default(),
        }
    }

    pub(super) fn refresh_watches(&self) {
        self.watches.replace_with(|previous_watches| {
            build_watches(&self.inventory, &self.cache.get_resources(), previous_watches)
        });
    }

    pub fn list_traffic_sources(&self) -> Vec<TrafficSource> {
        self.watches.borrow().keys().cloned().collect()
    }

    pub fn has_traffic_source(&self, predicate: impl Fn(&TrafficSource) -> bool) -> bool {
        self.watches.borrow().keys().any(predicate)
    }

    pub fn get_max_batch_size(&self, source: &TrafficSource) -> Option<usize> {
        self.watches.borrow().get(source)?.max_batch_size
    }

    pub fn set_max_batch_size(&self, source: &TrafficSource, max_batch_size: Option<usize>) {
        self.update_watch(source, |watch| watch.max_batch_size = max_batch_size);
    }

    /// The quota for which `source` rejected the last registration.
    pub fn get_exhausted_quota(&self, source: &TrafficSource) -> Option<QuotaKey> {
        self.watches.borrow().get(source)?.exhausted_quota.clone()
    }

    pub fn set_exhausted_quota(&self, source: &TrafficSource, quota: Option<QuotaKey>) {
        self.update_watch(source, |watch| watch.exhausted_quota = quota);
    }

    fn update_watch(&self, source: &TrafficSource, update: impl FnOnce(&mut RegistrationWatch)) {
        if let Some(watch) = self.watches.borrow_mut().get_mut(source) {
            update(watch);
        }
    }

    /// Polls `source` until a plan removes its watch.
    pub async fn poll_traffic_source(&self, source: &TrafficSource) {
        let get_watch = || self.watches.borrow().get(source).cloned();
        while let Some(watch) = get_watch() {
            let plan_published = self.inventory.get_plan_signal().listen();
            if let (true, TrafficSource::TargetGroup(group)) = (watch.is_delay_required, source) {
                self.load_deregistration_delay(group).await;
            }
            let read_at =
                watch.due_at.unwrap_or(watch.polled_at + timing::IDLE_TARGET_POLL_INTERVAL);
            if read_at > self.cx.now() {
                self.cx.run_with_deadline(read_at, plan_published).await;
                continue;
            }
            let read_result = match watch.due_at {
                Some(_) => Some(self.read_traffic_source(source, Priority::BlockingRead).await),
                None => self.read_in_background(source).await,
            };
            match read_result {
                None => continue,
                Some(Err(error)) if error.is_rejection() => {
                    self.inventory.report_permanent_error(error);
                    self.cx.sleep(timing::REJECTED_RETRY_DELAY).await;
                }
                Some(_) => {}
            }
            let next_read_at = self.cx.now() + timing::MAX_POLL_INTERVAL;
            self.update_watch(source, |watch| watch.due_at = watch.due_at.map(|_| next_read_at));
            // An unchanged listing still renews the observation time, which a rollout may wait for.
            if watch.due_at.is_some() || !self.inventory.is_rollout_finished() {
                self.inventory.request_reconcile(ReconcileUrgency::Debounced);
            }
        }
    }

    /// A saturated rate limit can starve a background read. So the read is cancelled, with the
    /// result `None`, as soon as a plan schedules a blocking read or removes the watch.
    async fn read_in_background(&self, source: &TrafficSource) -> Option<Result<(), ApiError>> {
        let limit = match source {
            TrafficSource::TargetGroup(_) => Limit::ElbAccount,
            TrafficSource::CloudMapService(_) => Limit::CloudMapList,
        };
        let is_superseded =
            || self.watches.borrow().get(source).is_none_or(|watch| watch.due_at.is_some());
        let read_future = async {
            self.cache.get_idle_read_pacer().wait_for_slot(limit).await;
            self.read_traffic_source(source, Priority::Background).await
        };
        run_until_cancelled(self.inventory.get_plan_signal().wait_until(is_superseded), read_future)
            .await
    }

    /// Caches zero if the read fails. The delay mainly schedules reads, and a read confirms the end
    /// of draining.
    async fn load_deregistration_delay(&self, group: &TargetGroupArn) {
        if self.cache.get_resources().deregistration_delays.contains_key(group) {
            return;
        }
        let request = DescribeTargetGroupAttributes { group: group.clone() };
        let response = self.cx.send_with_retry(request).await;
        let delay = response.map_or(0, |attributes| attributes.deregistration_delay_seconds);
        self.cache.get_resource_cache().update_resources(|resources| {
            resources.deregistration_delays.insert(group.clone(), seconds(delay))
        });
        self.inventory.request_reconcile(ReconcileUrgency::Debounced);
    }

    /// Reads `source` once, and updates the inventory and the quota usage.
    pub async fn read_traffic_source(
        &self,
        source: &TrafficSource,
        priority: Priority,
    ) -> Result<(), ApiError> {
        let (cx, started_at) = (&self.cx.with_priority(priority), self.cx.now());
        let read_result = match source {
            TrafficSource::TargetGroup(arn) => self.read_target_group(cx, source, arn).await,
            TrafficSource::CloudMapService(arn) => self.read_cloud_map(cx, source, arn).await,
        };
        let polled_at = read_result.as_ref().map_or(started_at, |summary| summary.requested_at);
        self.watches.borrow_mut().entry(source.clone()).or_default().polled_at = polled_at;
        let has_changed = match read_result {
            Ok(ListingSummary { entry_count, has_changed, .. }) => {
                let quota_keys =
                    quotas::list_registration_quotas(source, None, &self.cache.get_resources());
                let usage = quota_keys.into_iter().map(|key| (key, entry_count as u32)).collect();
                let consumer = QuotaConsumer::TrafficSource(source.clone());
                self.cache.get_quota_cache().publish_usage(&consumer, usage);
                has_changed
            }
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {
                self.cache.get_resource_cache().mark_traffic_source_missing(source.clone())
            }
            Err(error) => return Err(error),
        };
        if has_changed {
            self.inventory.request_reconcile(match self.has_lost_available_target() {
                true => ReconcileUrgency::Immediate,
                false => ReconcileUrgency::Debounced,
            });
        }
        Ok(())
    }

    /// Whether a task that the last plan found healthy has a registration that is no longer
    /// passing.
    fn has_lost_available_target(&self) -> bool {
        self.inventory.get_tasks().iter_registrations().any(|(tracked_task, registration)| {
            tracked_task.readiness >= Readiness::AwaitingMinReady
                && registration.pending_action.is_none()
                && !registration.is_passing()
        })
    }

    async fn read_target_group(
        &self,
        cx: &Context,
        source: &TrafficSource,
        arn: &TargetGroupArn,
    ) -> Result<ListingSummary, ApiError> {
        let permit =
            cx.acquire_permit(Cost::from_operation(ApiOperation::DescribeTargetHealth)).await;
        let requested_at = cx.now();
        let targets = permit.send(DescribeTargetHealth { group: arn.clone() }).await?;
        let health = targets.into_iter().collect();
        let listing = TargetListing { traffic_source: source, health, requested_at };
        let has_changed = match &self.deployment {
            Some(deployment) => deployment.mirror_listing(&listing),
            None => {
                self.inventory.update_tasks(|tasks| tasks.observe_target_group(&listing, cx.now()))
            }
        };
        Ok(ListingSummary { entry_count: listing.health.len(), has_changed, requested_at })
    }

    async fn read_cloud_map(
        &self,
        cx: &Context,
        source: &TrafficSource,
        arn: &RegistryArn,
    ) -> Result<ListingSummary, ApiError> {
        let requested_at = cx.now();
        let instances =
            cx.list_all_pages(ListInstances { service_arn: arn.clone(), page_token: None }).await?;
        let entry_count = instances.len();
        if let Some(deployment) = &self.deployment {
            let health = (instances.iter())
                .map(|instance| TargetListing::build_instance_target(&instance.id))
                .map(|target| (target, TargetHealth::Healthy))
                .collect();
            deployment.mirror_listing(&TargetListing {
                traffic_source: source,
                health,
                requested_at,
            });
            return Ok(ListingSummary { entry_count, has_changed: true, requested_at });
        }
        let owner = self.inventory.get_key().to_string();
        let owned_ids: FxHashSet<&str> = (instances.iter())
            .filter(|instance| instance.owner.as_ref() == Some(&owner))
            .map(|instance| instance.id.as_str())
            .collect();
        let untracked_ids = (owned_ids.iter().copied())
            .filter(|id| !self.inventory.get_tasks().tasks.contains_key(*id))
            .map(TaskId::from)
            .collect_vec();
        track_tasks(&self.cx, &self.inventory, &untracked_ids).await?;
        let has_changed = self.inventory.update_tasks(|tasks| {
            for id in &untracked_ids {
                tasks.get_or_insert_lost_task(id, cx.now());
            }
            tasks.observe_cloud_map_service(source, &owned_ids, requested_at, cx.now())
        });
        Ok(ListingSummary { entry_count, has_changed, requested_at })
    }
}
