//! All retained tasks, with the indexes that ListTasks reads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::task::SimTask;
use crate::model::{CapacityPool, ClusterName, TaskId};

type TaskIdsBySerial = BTreeMap<u64, TaskId>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskStore {
    /// Never iterated, so the hash order cannot affect a run. `indexes` provides the order.
    #[serde(rename = "by_id")]
    pub tasks_by_id: FxHashMap<TaskId, SimTask>,
    pub indexes: BTreeMap<ClusterName, TaskIndexes>,
    #[serde(rename = "made")]
    pub created_count: u64,
    #[serde(rename = "on_demand_cpu")]
    pub on_demand_cpu_units: u64,
    #[serde(rename = "spot_cpu")]
    pub spot_cpu_units: u64,
}

impl TaskStore {
    pub fn get(&self, id: &str) -> Option<&SimTask> {
        self.tasks_by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut SimTask> {
        self.tasks_by_id.get_mut(id)
    }

    pub fn insert(&mut self, task: SimTask) {
        let indexes = self.indexes.entry(task.cluster.clone()).or_default();
        indexes.alive_task_ids.insert(task.serial, task.view.id.clone());
        insert_into_index(&mut indexes.alive_by_started_by, &task.view.started_by, &task);
        self.tasks_by_id.insert(task.view.id.clone(), task);
    }

    pub fn index_as_stopped(&mut self, id: &TaskId) {
        let Some(task) = self.tasks_by_id.get(id) else { return };
        let indexes = self.indexes.entry(task.cluster.clone()).or_default();
        indexes.alive_task_ids.remove(&task.serial);
        remove_from_index(&mut indexes.alive_by_started_by, &task.view.started_by, task);
        insert_into_index(&mut indexes.stopped_by_family, &task.family, task);
        if let Some(service) = task.get_ecs_service_key() {
            insert_into_index(&mut indexes.stopped_by_service, &service.name, task);
        }
    }

    pub fn remove(&mut self, id: &TaskId) -> Option<SimTask> {
        let task = self.tasks_by_id.remove(id)?;
        let indexes = self.indexes.get_mut(&task.cluster)?;
        remove_from_index(&mut indexes.stopped_by_family, &task.family, &task);
        if let Some(service) = task.get_ecs_service_key() {
            remove_from_index(&mut indexes.stopped_by_service, &service.name, &task);
        }
        Some(task)
    }

    pub fn iter_alive(&self) -> impl Iterator<Item = &SimTask> {
        let ids = self.indexes.values().flat_map(|indexes| indexes.alive_task_ids.values());
        ids.filter_map(|id| self.tasks_by_id.get(id))
    }

    pub fn count_alive(&self, cluster: &ClusterName) -> u32 {
        self.indexes.get(cluster).map_or(0, |indexes| indexes.alive_task_ids.len() as u32)
    }

    /// Returns the CPU units in use under the vCPU quota of `pool`, if it has one.
    pub fn get_cpu_usage_mut(&mut self, pool: CapacityPool) -> Option<&mut u64> {
        match pool {
            CapacityPool::Fargate => Some(&mut self.on_demand_cpu_units),
            CapacityPool::Spot => Some(&mut self.spot_cpu_units),
            CapacityPool::Instances | CapacityPool::AutoScaling => None,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskIndexes {
    #[serde(rename = "alive")]
    pub alive_task_ids: TaskIdsBySerial,
    #[serde(rename = "alive_by_starter")]
    pub alive_by_started_by: BTreeMap<String, TaskIdsBySerial>,
    pub stopped_by_family: BTreeMap<String, TaskIdsBySerial>,
    pub stopped_by_service: BTreeMap<String, TaskIdsBySerial>,
}

fn insert_into_index(index: &mut BTreeMap<String, TaskIdsBySerial>, key: &str, task: &SimTask) {
    index.entry(key.to_owned()).or_default().insert(task.serial, task.view.id.clone());
}

fn remove_from_index(index: &mut BTreeMap<String, TaskIdsBySerial>, key: &str, task: &SimTask) {
    if let Some(tasks) = index.get_mut(key) {
        tasks.remove(&task.serial);
        if tasks.is_empty() {
            index.remove(key);
        }
    }
}
