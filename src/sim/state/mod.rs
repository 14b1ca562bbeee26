//! The data of a simulated account. Behavior that spans several of these types is in other modules.

mod account;
mod alarm;
mod bounds;
mod capacity;
mod checker;
mod cloud_map;
mod cloud_trail;
mod ecs_service;
mod event;
mod fault_rule;
mod ground_truth;
mod idempotency;
mod image;
mod intent_log;
mod launch_spec;
mod limits;
mod load_balancing;
mod logs;
mod network;
mod observation_log;
mod owner;
mod placement;
mod stats;
mod table;
mod task;
mod task_definition;
mod task_store;
mod topic;

pub use account::AccountState;
pub use alarm::SimAlarm;
pub use bounds::Bounds;
pub use capacity::{
    CapacityProvider, InstanceType, SimContainerInstance, get_container_instance_mut,
};
pub use checker::{Invariant, Violation};
pub use cloud_map::{
    ADDRESS_ATTRIBUTE, Operation, PORT_ATTRIBUTE, SimCloudMapService, SimInstance,
};
pub use ecs_service::{
    CREATE_ONLY_FIELDS, DEPLOYED_FIELDS, ServiceTask, SimDeployment, SimService,
    list_capacity_options, parse_service_fields,
};
pub use event::{SimulationEvent, TaskTransition};
pub use fault_rule::{FaultRule, InjectedFault};
pub use ground_truth::{GroundTruth, LOSS_RETENTION, PreDeployLaunch};
pub use idempotency::IdempotencyRecord;
pub use image::ImageBehavior;
pub use intent_log::Intent;
pub use launch_spec::{LaunchSpec, parse_mebibytes};
pub use limits::{InsufficientTokensBehavior, TokenBucket};
pub use load_balancing::{SimTarget, SimTargetGroup, is_healthy};
pub use logs::LogLine;
pub use network::SimSubnet;
pub use observation_log::{Caller, ServingCondition};
pub use owner::Owner;
pub use placement::{Placement, PlacementOptions, PlacementStrategy};
pub use stats::{ServiceStats, Stats};
pub use table::Table;
pub use task::{
    ResidualTraffic, STOPPED_TASK_RETENTION, ServiceMembership, SimTask, TrafficSources,
    build_blank_task,
};
