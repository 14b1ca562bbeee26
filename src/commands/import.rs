//! `import`: generates manifests for the existing ECS services of a cluster.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use crate::executor::Context;
use crate::manifest::{ExportedService, export_service};
use crate::model::api::{DescribeClusters, DescribeServices, DescribeTaskDefinition, ListServices};
use crate::model::{
    ApiError, ApiErrorKind, ClusterName, Diagnostic, EcsService, EcsServiceStatus, ServiceName,
};

/// Both lists are sorted by name. It does not implement `Debug`, because the exported files may
/// contain secrets.
#[derive(Default)]
pub struct ImportResult {
    pub services: Vec<(ServiceName, ExportedService)>,
    pub skipped_services: Vec<SkippedService>,
}

/// A live service that ecs-roll cannot manage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkippedService {
    pub name: ServiceName,
    pub reason: String,
}

/// Exports the services of `cluster`, using read calls only. A failed read is an error, so that no
/// service is omitted silently.
pub async fn import_services(
    cx: &Context,
    cluster: &ClusterName,
) -> Result<ImportResult, Diagnostic> {
    // ListServices returns an empty list, not an error, for a recently deleted cluster.
    if cx.send_with_retry(DescribeClusters { names: vec![cluster.clone()] }).await?.is_empty() {
        return Err(Diagnostic::from_invalid_input(format!(
            "cluster `{cluster}` was not found in {}",
            cx.get_region()
        ))
        .with_hint("`aws ecs list-clusters` lists the clusters; check --region and --profile"));
    }
    let services = describe_cluster_services(cx, cluster).await?;
    let importable_services = services.iter().filter(|service| find_skip_reason(service).is_none());
    let arns = importable_services.map(|service| &service.definition).unique();
    let definitions = join_all(arns.map(|arn| async move {
        (arn, cx.send_with_retry(DescribeTaskDefinition { name: arn.to_string() }).await)
    }));
    let definitions: BTreeMap<_, _> = definitions.await.into_iter().collect();

    let mut import_result = ImportResult::default();
    for service in &services {
        let name = service.name.clone();
        match (find_skip_reason(service), definitions.get(&service.definition)) {
            (Some(reason), _) => {
                import_result.skipped_services.push(SkippedService { name, reason })
            }
            (None, Some(Ok(registered_definition))) => {
                import_result.services.push((
                    name,
                    export_service(service, cluster, &registered_definition.definition),
                ));
            }
            (None, Some(Err(error))) if error.kind != ApiErrorKind::NotFound => {
                return Err(error.clone().into());
            }
            (None, _) => {
                let reason = format!("task definition {} was not found", service.definition);
                import_result.skipped_services.push(SkippedService { name, reason });
            }
        }
    }
    Ok(import_result)
}

async fn describe_cluster_services(
    cx: &Context,
    cluster: &ClusterName,
) -> Result<Vec<EcsService>, ApiError> {
    let listed_names =
        cx.list_all_pages(ListServices { cluster: cluster.clone(), page_token: None }).await?;
    let names = listed_names.into_iter().unique().collect_vec();
    let describe_batch = |names: &[ServiceName]| {
        cx.send_with_retry(DescribeServices { cluster: cluster.clone(), names: names.to_vec() })
    };
    let mut services =
        try_join_all(names.chunks(DescribeServices::MAX_BATCH_SIZE).map(describe_batch))
            .await?
            .concat();
    services.retain(|service| service.status != EcsServiceStatus::Inactive);
    services.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(services)
}

fn find_skip_reason(service: &EcsService) -> Option<String> {
    let is_express = service.document.get_string("resourceManagementType") == Some("ECS");
    Some(match service.get_deployment_controller() {
        _ if service.status == EcsServiceStatus::Draining => {
            "the service is being deleted".to_owned()
        }
        _ if is_express => "this Express service is managed by ECS".to_owned(),
        "ECS" => return None,
        "CODE_DEPLOY" => "CodeDeploy deploys the service, so UpdateService cannot change its task \
         definition; set `deploymentController` to ECS first"
            .to_owned(),
        deployment_controller => format!(
            "`deploymentController` is {deployment_controller}, so another tool manages the \
             task sets; set `deploymentController` to ECS first"
        ),
    })
}
