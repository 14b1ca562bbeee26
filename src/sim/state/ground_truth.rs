//! The ground truth about one service: its desired state, and which of its tasks serve.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::task::SimTask;
use crate::model::{TaskId, Time};
use crate::rollout::ServiceRecord;

pub const LOSS_RETENTION: Duration = Duration::from_mins(30);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GroundTruth {
    #[serde(default, with = "crate::store::state_v1::embedded_record")]
    pub record: Option<Arc<ServiceRecord>>,
    /// The bounds of earlier records, each with the time at which it was replaced.
    #[serde(rename = "lapsed")]
    pub superseded_bounds: VecDeque<(Time, Bounds)>,
    /// When the record last changed to a succeeded rollout.
    pub succeeded_at: Time,
    /// The release that should serve, and its task count.
    #[serde(rename = "wanted")]
    pub desired_release: Option<(String, u32)>,
    /// The earlier counts of `desired_release`, each with the time at which it was replaced.
    #[serde(skip)]
    superseded_counts: VecDeque<(Time, u32)>,
    /// When another user last created, updated or deleted the ECS service.
    #[serde(skip)]
    pub externally_updated_at: Time,
    pub fully_served_at: Option<Time>,
    /// The tasks without a stop request, by serial number.
    #[serde(rename = "alive")]
    pub alive_tasks: BTreeMap<u64, TaskId>,
    #[serde(rename = "serving")]
    pub serving_count: u32,
    serving_by_release: BTreeMap<String, u32>,
    /// The serving tasks whose image name contains `alarm`.
    #[serde(rename = "alarming")]
    pub alarm_task_count: u32,
    /// The tasks that recently stopped serving for a reason other than a client's call.
    #[serde(rename = "losses")]
    pub lost_tasks: VecDeque<(Time, TaskId)>,
    #[serde(rename = "jobs")]
    pub pre_deploy_launches: Vec<PreDeployLaunch>,
    #[serde(rename = "min_serving")]
    pub min_serving_count: u32,
    #[serde(rename = "max_alive")]
    pub max_alive_count: u32,
    #[serde(rename = "launched")]
    pub launched_count: u32,
}

impl GroundTruth {
    pub fn add_task(&mut self, task: &SimTask) {
        self.alive_tasks.insert(task.serial, task.view.id.clone());
        self.max_alive_count = self.max_alive_count.max(self.alive_tasks.len() as u32);
        self.launched_count += 1;
    }

    pub fn set_desired_release(&mut self, desired_release: Option<(String, u32)>, now: Time) {
        if self.desired_release != desired_release {
            self.superseded_counts.retain(|(replaced_at, _)| now - *replaced_at < LOSS_RETENTION);
            self.superseded_counts.extend(
                self.desired_release.as_ref().map(|(_, desired_count)| (now, *desired_count)),
            );
            (self.desired_release, self.fully_served_at) = (desired_release, None);
            self.update_fully_served_at(now);
        }
    }

    /// Returns the lowest count that `desired_release` has had since `cutoff`.
    pub fn get_min_desired_count(&self, cutoff: Time) -> u32 {
        let current_count =
            self.desired_release.as_ref().map_or(0, |(_, desired_count)| *desired_count);
        let recent_counts =
            self.superseded_counts.iter().filter(|(replaced_at, _)| *replaced_at >= cutoff);
        recent_counts.map(|(_, desired_count)| *desired_count).fold(current_count, u32::min)
    }

    pub fn is_fully_served(&self) -> bool {
        self.desired_release.as_ref().is_some_and(|(release, replicas)| {
            self.serving_by_release.get(release).unwrap_or(&0) >= replicas
        })
    }

    fn update_fully_served_at(&mut self, now: Time) {
        if self.fully_served_at.is_none() && self.is_fully_served() {
            self.fully_served_at = Some(now);
        }
    }

    pub fn adjust_serving_count(
        &mut self,
        release: &str,
        is_alarming: bool,
        delta: i32,
        now: Time,
    ) {
        self.serving_count = self.serving_count.saturating_add_signed(delta);
        self.min_serving_count = self.min_serving_count.min(self.serving_count);
        self.alarm_task_count =
            self.alarm_task_count.saturating_add_signed(delta * i32::from(is_alarming));
        let previous_count = self.serving_by_release.remove(release).unwrap_or(0);
        if let new_count @ 1.. = previous_count.saturating_add_signed(delta) {
            self.serving_by_release.insert(release.to_owned(), new_count);
        }
        self.update_fully_served_at(now);
    }
}

/// One launch of a `preDeploy` task.
#[derive(Clone, Serialize, Deserialize)]
pub struct PreDeployLaunch {
    pub generation: u64,
    pub name: String,
    #[serde(rename = "task")]
    pub task_id: TaskId,
}
