//! The complete state of one simulated AWS account, with its basic accessors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alarm::SimAlarm;
use super::capacity::{ClusterCapacity, SimContainerInstance};
use super::checker::InvariantChecker;
use super::cloud_map::CloudMap;
use super::cloud_trail::CloudTrail;
use super::ecs_service::SimService;
use super::event::SimulationEvent;
use super::fault_rule::FaultRule;
use super::ground_truth::GroundTruth;
use super::idempotency::IdempotencyRecord;
use super::image::Images;
use super::limits::Limits;
use super::load_balancing::LoadBalancing;
use super::logs::Logs;
use super::network::Network;
use super::stats::Stats;
use super::table::Table;
use super::task::SimTask;
use super::task_definition::TaskDefinitions;
use super::task_store::TaskStore;
use super::topic::Topic;
use crate::model::{
    Cluster, ClusterName, ContainerInstanceArn, IdempotencyToken, ServiceKey, Target, Task, Time,
    Zone,
};
use crate::rollout::ServiceRecord;
use crate::sim::event_queue::EventQueue;
use crate::sim::response::{ServiceResult, build_not_found_error};
use crate::sim::timings::{DurationRange, SeededRng, Timings};

/// The initial virtual time: 2027-01-01T00:00:00Z.
const START_TIME: Time = Time::from_micros(1_798_761_600_000_000);

/// The state of one AWS account in one Region.
#[derive(Clone, Serialize, Deserialize)]
pub struct AccountState {
    pub timings: Timings,
    pub id: String,
    pub region: String,
    pub now: Time,
    #[serde(rename = "dice")]
    pub rng: SeededRng,
    #[serde(rename = "agenda")]
    pub event_queue: EventQueue<SimulationEvent>,
    pub limits: Limits,
    pub clusters: BTreeMap<ClusterName, Cluster>,
    #[serde(rename = "definitions")]
    pub task_definitions: TaskDefinitions,
    pub images: Images,
    pub tasks: TaskStore,
    #[serde(with = "crate::sim::map_as_pairs")]
    #[serde(rename = "receipts")]
    pub idempotency_records: BTreeMap<(ClusterName, IdempotencyToken), IdempotencyRecord>,
    #[serde(with = "crate::sim::map_as_pairs")]
    pub services: BTreeMap<ServiceKey, SimService>,
    #[serde(rename = "fleets")]
    pub cluster_capacity: BTreeMap<ClusterName, ClusterCapacity>,
    pub network: Network,
    #[serde(rename = "balancers")]
    pub load_balancing: LoadBalancing,
    pub cloud_map: CloudMap,
    pub table: Table,
    pub topics: BTreeMap<String, Topic>,
    pub alarms: BTreeMap<String, SimAlarm>,
    /// The services whose desired count an autoscaler controls.
    #[serde(default)]
    pub scalable_targets: BTreeSet<ServiceKey>,
    pub logs: Logs,
    #[serde(rename = "trail")]
    pub cloud_trail: CloudTrail,
    #[serde(with = "crate::sim::map_as_pairs")]
    #[serde(rename = "ledgers")]
    pub ground_truth: BTreeMap<ServiceKey, GroundTruth>,
    /// By task definition family: the observed durations from launch to RUNNING. They override
    /// `timings`.
    #[serde(skip)]
    pub observed_start_durations: BTreeMap<String, Vec<Duration>>,
    #[serde(skip)]
    pub fault_rules: Vec<FaultRule>,
    #[serde(skip)]
    pub checker: InvariantChecker,
    #[serde(skip)]
    pub stats: Stats,
}

impl AccountState {
    /// Creates an empty account in us-east-1 with realistic timings, AWS's default rates and high
    /// quotas.
    pub fn new(seed: u64) -> AccountState {
        AccountState {
            timings: Timings::default(),
            id: "123456789012".into(),
            region: "us-east-1".into(),
            now: START_TIME,
            rng: seed.into(),
            event_queue: EventQueue::default(),
            limits: Limits::default(),
            clusters: BTreeMap::new(),
            task_definitions: TaskDefinitions::default(),
            images: Images::default(),
            tasks: TaskStore::default(),
            idempotency_records: BTreeMap::new(),
            services: BTreeMap::new(),
            cluster_capacity: BTreeMap::new(),
            network: Network::default(),
            load_balancing: LoadBalancing::default(),
            cloud_map: CloudMap::default(),
            table: Table::default(),
            topics: BTreeMap::new(),
            alarms: BTreeMap::new(),
            scalable_targets: BTreeSet::new(),
            logs: Logs::default(),
            cloud_trail: CloudTrail::default(),
            ground_truth: BTreeMap::new(),
            observed_start_durations: BTreeMap::new(),
            fault_rules: Vec::new(),
            checker: InvariantChecker::default(),
            stats: Stats::default(),
        }
    }

    pub fn get_cluster(&self, name: &ClusterName) -> ServiceResult<&Cluster> {
        let build_missing_error =
            || build_not_found_error("ClusterNotFoundException: Cluster not found.");
        self.clusters.get(name).ok_or_else(build_missing_error)
    }

    pub fn format_arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{}:{resource}", self.region, self.id)
    }

    pub fn format_zone_name(&self, index: usize) -> Zone {
        format!("{}{}", self.region, char::from(b'a' + (index % 3) as u8)).into()
    }

    /// Returns the current time plus a duration sampled from `delay`.
    pub fn sample_future_time(&mut self, delay: DurationRange) -> Time {
        self.now + self.rng.sample_duration(delay)
    }

    pub fn get_container_instance(
        &self,
        cluster: &str,
        arn: Option<&ContainerInstanceArn>,
    ) -> Option<&SimContainerInstance> {
        self.cluster_capacity.get(cluster)?.instances.get(arn?)
    }

    pub fn iter_container_instances(
        &self,
        cluster: &str,
    ) -> impl Iterator<Item = &SimContainerInstance> {
        self.cluster_capacity
            .get(cluster)
            .into_iter()
            .flat_map(|cluster_capacity| cluster_capacity.instances.values())
    }

    pub fn iter_all_container_instances(&self) -> impl Iterator<Item = &SimContainerInstance> {
        self.cluster_capacity
            .values()
            .flat_map(|cluster_capacity| cluster_capacity.instances.values())
    }

    /// Returns the current state of task `id`, without read staleness.
    pub fn get_task(&self, id: &str) -> Option<&Arc<Task>> {
        self.tasks.get(id).map(|task| &task.view)
    }

    /// Returns the latest record that was written for service `key`.
    pub fn get_record(&self, key: &ServiceKey) -> Option<&ServiceRecord> {
        self.ground_truth.get(key)?.record.as_deref()
    }

    pub fn iter_alive_tasks(&self, key: &ServiceKey) -> impl Iterator<Item = &SimTask> {
        let ids = self
            .ground_truth
            .get(key)
            .into_iter()
            .flat_map(|service_ground_truth| service_ground_truth.alive_tasks.values());
        ids.filter_map(|id| self.tasks.get(id))
    }

    /// Returns the task that listens at `target`, or else the task that has its address.
    pub fn find_task_at(&self, target: &Target) -> Option<&SimTask> {
        let id = self
            .load_balancing
            .listening_tasks
            .get(target)
            .or_else(|| self.network.get_address_owner(&target.id));
        self.tasks.get(id?)
    }

    /// Resets every counter, minimum and maximum.
    pub fn reset_stats(&mut self) {
        self.stats = Stats::default();
        for service_ground_truth in self.ground_truth.values_mut() {
            service_ground_truth.min_serving_count = service_ground_truth.serving_count;
            service_ground_truth.max_alive_count = service_ground_truth.alive_tasks.len() as u32;
            service_ground_truth.launched_count = 0;
        }
    }
}
