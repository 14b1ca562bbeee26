//! The scheduler boundary of the commands. No other file in `commands` matches on a `Scheduler`:
//! they call these methods or `Scheduler::get_capabilities`.

use super::action::{Action, RequestedState};
use super::deployment_percentages::set_deployment_percentages;
use super::live_service::{LiveService, describe_active_service};
use super::records::filter_undeleted;
use crate::ecs_schema::extract_live_fields;
use crate::executor::Context;
use crate::model::api::{DescribeServices, TaskFilter};
use crate::model::{
    ApiError, DefinitionArn, Diagnostic, Digests, EcsService, RevisionId, RolloutPolicy, Scheduler,
    ServiceFields, ServiceSpec, TaskDefinitionSummary,
};
use crate::planner::Bounds;
use crate::planner::native::get_deployment_percentages;
use crate::rollout::{Baseline, Revision, ServiceRecord};

/// The source of truth for what a service currently runs.
#[derive(Clone, Debug)]
pub enum LiveState {
    /// The record is the source of truth, so nothing is read from ECS.
    Direct,
    /// The ECS service is the source of truth. `None` if it does not exist or was not read.
    Native(Option<Box<LiveService>>),
}

/// The task definition, fields and replica count that a release replaces.
pub struct DeployedState<'a> {
    pub definition_arn: &'a DefinitionArn,
    pub definition_hash: &'a str,
    pub summary: &'a TaskDefinitionSummary,
    pub fields: &'a ServiceFields,
    pub replicas: Option<u32>,
}

impl LiveState {
    /// The state of a service of `scheduler` whose ECS service, if any, has not been read.
    pub fn new(scheduler: Scheduler) -> LiveState {
        match scheduler {
            Scheduler::Direct => LiveState::Direct,
            Scheduler::Native => LiveState::Native(None),
        }
    }

    /// Under `native`, completes `ecs_service` with the task definitions that `record` lacks.
    pub async fn read_live_state(
        cx: &Context,
        scheduler: Scheduler,
        ecs_service: Option<EcsService>,
        record: Option<&ServiceRecord>,
    ) -> Result<LiveState, Diagnostic> {
        match (scheduler, ecs_service) {
            (Scheduler::Native, Some(ecs_service)) => {
                let live_service = LiveService::read_definitions(cx, ecs_service, record).await?;
                Ok(LiveState::Native(Some(Box::new(live_service))))
            }
            (Scheduler::Native, None) | (Scheduler::Direct, _) => Ok(LiveState::new(scheduler)),
        }
    }

    /// The scheduler that currently runs a service, or `None` if the service does not exist. An ECS
    /// service without a record was created by another tool.
    pub fn find_current_scheduler(
        record: Option<&ServiceRecord>,
        ecs_service: Option<&EcsService>,
    ) -> Option<Scheduler> {
        let recorded_scheduler =
            record.filter(|record| !record.is_deleted()).map(|record| record.scheduler);
        recorded_scheduler.or(ecs_service.map(|_| Scheduler::Native))
    }

    /// The revision that the service of `record` is configured to run, or `None` if the service is
    /// deleted. Under `native` it has the fields and task definition of the ECS service, which
    /// include fields that the manifest omits and deployments made by other tools.
    pub async fn read_current_revision(
        cx: &Context,
        record: &ServiceRecord,
    ) -> Result<Option<Revision>, ApiError> {
        let Some(revision) = record.get_desired_revision().filter(|_| !record.is_deleted()) else {
            return Ok(None);
        };
        match record.scheduler {
            Scheduler::Direct => Ok(Some(revision.clone())),
            Scheduler::Native => {
                Ok(describe_active_service(cx, &record.key).await?.map(|ecs_service| Revision {
                    fields: extract_live_fields(&ecs_service),
                    definition: ecs_service.definition,
                    pinned_definition: None,
                    ..revision.clone()
                }))
            }
        }
    }

    /// The ListTasks filters for the tasks that the scheduler of `record` started for its service.
    pub async fn build_task_filters(
        cx: &Context,
        record: &ServiceRecord,
    ) -> Result<Vec<TaskFilter>, ApiError> {
        let key = &record.key;
        match record.scheduler {
            Scheduler::Direct => Ok(vec![TaskFilter::StartedBy(key.format_started_by())]),
            Scheduler::Native => {
                let (cluster, names) = (key.cluster.clone(), vec![key.name.clone()]);
                let mut filters = Vec::new();
                for service in cx.send_with_retry(DescribeServices { cluster, names }).await? {
                    let deployment_ids =
                        service.deployments.iter().map(|deployment| deployment.id.to_string());
                    filters.extend(deployment_ids.map(TaskFilter::StartedBy));
                    filters.push(TaskFilter::StoppedInService(service.name));
                }
                Ok(filters)
            }
        }
    }

    pub fn get_live_service(&self) -> Option<&LiveService> {
        match self {
            LiveState::Direct => None,
            LiveState::Native(live_service) => live_service.as_deref(),
        }
    }

    /// Stores the digests that the tasks of the ECS service pulled. Does nothing if there is none.
    pub fn set_running_digests(&mut self, digests: Digests) {
        if let LiveState::Native(Some(live_service)) = self {
            live_service.running_digests = digests;
        }
    }

    /// Adds to `spec.fields` the ECS service fields that are derived from `spec.policy`.
    pub fn add_derived_fields(&self, spec: &mut ServiceSpec) {
        match self {
            LiveState::Direct => {}
            LiveState::Native(live_service) => {
                set_deployment_percentages(spec, live_service.as_deref())
            }
        }
    }

    /// The stable revision of `record` under `direct`, or the ECS service under `native`. `None` if
    /// nothing is deployed.
    pub fn get_deployed_state<'a>(
        &'a self,
        record: Option<&'a ServiceRecord>,
    ) -> Option<DeployedState<'a>> {
        match self {
            LiveState::Direct => {
                let record = filter_undeleted(record)?;
                let revision = record.get_stable_revision()?;
                Some(DeployedState {
                    definition_arn: &revision.definition,
                    definition_hash: &revision.definition_hash,
                    summary: &revision.definition_summary,
                    fields: &revision.fields,
                    replicas: record
                        .stable_state
                        .as_ref()
                        .and_then(|stable_state| stable_state.replicas),
                })
            }
            LiveState::Native(live_service) => {
                let live_service = live_service.as_deref()?;
                Some(DeployedState {
                    definition_arn: &live_service.definition.arn,
                    definition_hash: &live_service.definition.hash,
                    summary: &live_service.definition.summary,
                    fields: &live_service.fields,
                    replicas: Some(live_service.service.desired_count),
                })
            }
        }
    }

    /// The replica count to request for `spec`. Under `native`, `None` keeps the count of ECS.
    pub fn resolve_replicas(
        &self,
        spec: &ServiceSpec,
        record: Option<&ServiceRecord>,
    ) -> Option<u32> {
        match self {
            LiveState::Direct => {
                let recorded_replicas = filter_undeleted(record)
                    .and_then(|record| record.get_latest_desired_state().replicas);
                spec.replicas.or(recorded_replicas).or(Some(1))
            }
            LiveState::Native(_) => spec.replicas,
        }
    }

    /// The bounds of a rolling update of `replicas` tasks: from `policy` under `direct`, or from
    /// the percentages in `fields` under `native`.
    pub fn compute_bounds(
        &self,
        policy: &RolloutPolicy,
        fields: &ServiceFields,
        replicas: u32,
    ) -> Bounds {
        match self {
            LiveState::Direct => Bounds::from_rolling_update(replicas, policy.rolling_update),
            LiveState::Native(_) => {
                let (minimum_percent, maximum_percent) = get_deployment_percentages(fields);
                Bounds::from_percentages(replicas, minimum_percent, maximum_percent)
            }
        }
    }

    /// Whether `record` has a revision `id` that matches `requested_state`.
    pub fn is_requested_revision(
        &self,
        requested_state: RequestedState,
        record: &ServiceRecord,
        id: &RevisionId,
    ) -> bool {
        record.find_revision(id).is_some_and(|revision| match self {
            LiveState::Direct => requested_state.is_direct_match(revision),
            LiveState::Native(_) => requested_state.is_native_match(revision),
        })
    }

    /// The action that takes the service to `requested_state`. Under `direct`, `NoChange` means only that
    /// `record` matches; the caller must still inspect the tasks.
    pub fn compute_action(
        &self,
        requested_state: RequestedState,
        record: Option<&ServiceRecord>,
    ) -> Action {
        let spec = requested_state.spec;
        let replicas = self.resolve_replicas(spec, record);
        if let Some(record) = filter_undeleted(record)
            && record.current_rollout.get_outcome().is_none()
            && let desired_state = &record.current_rollout.desired_state
            && self.is_requested_revision(requested_state, record, &desired_state.revision)
            && (spec.replicas.is_none() || desired_state.replicas == replicas)
            && desired_state.policy == spec.policy
        {
            return Action::Resume;
        }
        match (self, filter_undeleted(record)) {
            (LiveState::Direct, Some(record)) => {
                requested_state.compute_direct_action(record, replicas)
            }
            (LiveState::Native(Some(live_service)), _) => {
                requested_state.compute_native_action(live_service, record)
            }
            (LiveState::Direct, None) | (LiveState::Native(None), _) => Action::Create,
        }
    }

    /// The state that a request for `replicas` imports into `record` as stable. `None` under
    /// `direct`, where `record` is already authoritative.
    pub fn build_baseline(
        &self,
        record: Option<&ServiceRecord>,
        replicas: Option<u32>,
    ) -> Option<Baseline> {
        match self {
            LiveState::Direct => None,
            LiveState::Native(None) => Some(Baseline::default()),
            LiveState::Native(Some(live_service)) => {
                Some(live_service.build_baseline(record, replicas))
            }
        }
    }
}
