//! Reads the ECS service of a `native` service. Each request starts from it, not from the record,
//! because other tools may deploy and an autoscaler may set the desired count.

use futures::future::try_join_all;

use super::definitions::describe_definition;
use super::generation::create_revision;
use crate::ecs_schema::{compute_field_drift, extract_live_fields};
use crate::executor::Context;
use crate::model::api::DescribeServices;
use crate::model::{
    ApiError, ClusterName, DefinitionArn, Diagnostic, Digests, EcsService, EcsServiceStatus,
    ServiceFields, ServiceKey, ServiceName,
};
use crate::planner::native::has_finished;
use crate::rollout::{Baseline, DefinitionRef, DeploymentRef, Revision, ServiceRecord};

/// An ACTIVE ECS service, with summaries of its task definitions.
#[derive(Clone, Debug)]
pub struct LiveService {
    pub service: EcsService,
    pub fields: ServiceFields,
    /// The task definition that the service is configured to run.
    pub definition: DefinitionRef,
    /// The task definition of the largest earlier deployment, if the primary deployment is in
    /// progress or has failed.
    previous_definition: Option<DefinitionRef>,
    /// The digests that the tasks of the primary deployment pulled. Empty if they were not read.
    pub running_digests: Digests,
}

/// Describes the ECS services of `names`, and returns those that are ACTIVE.
pub async fn describe_active_services(
    cx: &Context,
    cluster: &ClusterName,
    names: &[ServiceName],
) -> Result<Vec<EcsService>, ApiError> {
    let calls = names.chunks(DescribeServices::MAX_BATCH_SIZE).map(|names| {
        cx.send_with_retry(DescribeServices { cluster: cluster.clone(), names: names.to_vec() })
    });
    Ok(try_join_all(calls)
        .await?
        .into_iter()
        .flatten()
        .filter(|service| service.status == EcsServiceStatus::Active)
        .collect())
}

/// Describes the ECS service of `key`. Returns `None` unless it is ACTIVE.
pub async fn describe_active_service(
    cx: &Context,
    key: &ServiceKey,
) -> Result<Option<EcsService>, ApiError> {
    Ok(describe_active_services(cx, &key.cluster, std::slice::from_ref(&key.name)).await?.pop())
}

impl LiveService {
    pub async fn read_definitions(
        cx: &Context,
        service: EcsService,
        record: Option<&ServiceRecord>,
    ) -> Result<LiveService, Diagnostic> {
        let read_definition = async |arn: &DefinitionArn| {
            let recorded_revision = record.and_then(|record| {
                record.revisions.iter().find(|revision| revision.has_definition(arn))
            });
            match recorded_revision {
                Some(revision) => {
                    Ok(DefinitionRef { arn: arn.clone(), ..revision.to_definition_ref() })
                }
                None => match describe_definition(cx, arn).await? {
                    Some(registered_definition) => Ok(DefinitionRef::from(&registered_definition)),
                    None => Err(Diagnostic::new(format!(
                        "task definition {arn} of service {} was not found",
                        service.name
                    ))),
                },
            }
        };
        let earlier_deployments =
            service.deployments.iter().skip(1).filter(|_| !service.is_deployed());
        let previous_definition =
            match earlier_deployments.max_by_key(|deployment| deployment.running_count) {
                Some(deployment) => Some(read_definition(&deployment.definition).await?),
                None => None,
            };
        Ok(LiveService {
            definition: read_definition(&service.definition).await?,
            fields: extract_live_fields(&service),
            previous_definition,
            running_digests: Digests::new(),
            service,
        })
    }

    /// The revision that the service is configured to run. Reuses a revision of `record` that has
    /// the same task definition and fields, preferring the desired revision.
    pub fn build_revision(&self, record: Option<&ServiceRecord>) -> Revision {
        let revisions = record.iter().flat_map(|record| record.revisions.iter().rev());
        let restart_count = record
            .and_then(ServiceRecord::get_desired_revision)
            .map_or(0, |revision| revision.restart_count);
        let mut matching_revisions = revisions.filter(|revision| {
            revision.definition == self.definition.arn
                && compute_field_drift(&self.fields, &revision.fields).is_empty()
        });
        let desired_id =
            record.and_then(ServiceRecord::get_desired_revision).map(|revision| &revision.id);
        let mut revision = match matching_revisions
            .clone()
            .find(|revision| Some(&revision.id) == desired_id)
            .or(matching_revisions.next())
        {
            Some(revision) => Revision { fields: self.fields.clone(), ..revision.clone() },
            None => create_revision(self.definition.clone(), self.fields.clone(), restart_count),
        };
        if !self.running_digests.is_empty() {
            revision.digests = self.running_digests.clone();
        }
        revision
    }

    /// Whether `record` has the digests of the primary deployment. Any other deployment of the same
    /// definition resolves its tags again.
    pub fn has_recorded_digests(&self, record: Option<&ServiceRecord>) -> bool {
        let recorded_deployment =
            record.and_then(|record| match &record.current_rollout.deployment {
                Some(DeploymentRef::Linked(id) | DeploymentRef::Replacing(Some(id))) => Some(id),
                Some(DeploymentRef::Replacing(None)) | None => None,
            });
        recorded_deployment
            == self
                .service
                .get_primary_deployment()
                .map(|primary_deployment| &primary_deployment.id)
            && !self.build_revision(record).digests.is_empty()
    }

    /// The state that a request imports as stable. A rollback restores the replica count only if
    /// the request changes it to `replicas`, because otherwise an autoscaler may own the count.
    pub fn build_baseline(
        &self,
        record: Option<&ServiceRecord>,
        replicas: Option<u32>,
    ) -> Baseline {
        let recorded_revision = record.and_then(ServiceRecord::get_stable_revision);
        let stable_revision = match &self.previous_definition {
            _ if self.service.is_deployed() => Some(self.build_revision(record)),
            Some(previous_definition)
                if recorded_revision.is_none_or(|stable_revision| {
                    !stable_revision.has_definition(&previous_definition.arn)
                }) =>
            {
                Some(create_revision(previous_definition.clone(), self.fields.clone(), 0))
            }
            _ => recorded_revision.cloned(),
        };
        let (desired_count, deployments) = (self.service.desired_count, &self.service.deployments);
        Baseline {
            has_completed_rollout: record.is_some_and(|record| has_finished(record, &self.service)),
            stable_revision,
            stable_replicas: replicas
                .is_some_and(|requested_count| requested_count != desired_count)
                .then_some(desired_count),
            desired_count: Some(desired_count),
            primary_deployment: self
                .service
                .get_primary_deployment()
                .map(|primary_deployment| primary_deployment.id.clone()),
            deployed_at: deployments.iter().filter_map(|deployment| deployment.created_at).min(),
        }
    }
}
