//! Measures the usage of vCPU, cluster, ECS service and container instance quotas.

use futures::future::join_all;
use itertools::Itertools;

use super::collector::UsageCollector;
use super::services::MeasuredService;
use super::usage::LimitUsage;
use crate::model::api::{
    DescribeClusters, DescribeContainerInstances, DescribeInstanceTypes, DescribeServices,
    DescribeTasks, GetMetricStatistics, ListContainerInstances, ListTasks, TaskFilter,
};
use crate::model::{
    Capacity, CapacityPool, Cluster, ClusterName, ContainerInstance, EcsServiceStatus, Limit,
    TaskStatus,
};

const INSTANCE_TYPE_BATCH_SIZE: usize = 100;

pub async fn measure_compute_usage(
    collector: &UsageCollector,
    clusters: &[ClusterName],
    services: &[MeasuredService],
) {
    let measure_clusters = async {
        let build_describe_request = |names| DescribeClusters { names };
        let clusters = collector
            .send_batches(clusters, DescribeClusters::MAX_BATCH_SIZE, build_describe_request)
            .await;
        let clusters = clusters.unwrap_or_default();
        for cluster in &clusters {
            collector.record_usage(
                Limit::ContainerInstancesPerCluster,
                LimitUsage::new(&cluster.name, cluster.container_instance_count),
            );
        }
        let provisioning_usage =
            join_all(clusters.iter().map(|cluster| measure_provisioning_tasks(collector, cluster)));
        futures::join!(provisioning_usage, measure_interfaces_per_instance(collector, &clusters));
    };
    futures::join!(
        measure_vcpus(collector, Limit::FargateVcpus),
        measure_vcpus(collector, Limit::SpotVcpus),
        join_all(
            clusters.iter().map(|cluster| measure_tasks_per_service(collector, cluster, services))
        ),
        measure_clusters,
    );
}

async fn measure_vcpus(collector: &UsageCollector, limit: Limit) -> Option<()> {
    let (is_spot, now, region) =
        (limit == Limit::SpotVcpus, collector.cx.now(), collector.cx.get_region());
    let usage = match collector.send_request(GetMetricStatistics { is_spot, now }).await? {
        Some(vcpus) => LimitUsage::new(region, vcpus.ceil() as u32),
        None => LimitUsage { scope: region.to_owned(), ..LimitUsage::default() }
            .with_detail("CloudWatch has no recent usage datapoint"),
    };
    collector.record_usage(limit, usage);
    Some(())
}

async fn measure_provisioning_tasks(collector: &UsageCollector, cluster: &Cluster) -> Option<()> {
    let is_auto_scaling = |capacity: &Capacity| capacity.get_pool() == CapacityPool::AutoScaling;
    // The quota applies only to Auto Scaling capacity providers, and counting describes every task.
    cluster.providers.iter().cloned().map(Capacity::Provider).find(is_auto_scaling)?;
    let name = &cluster.name;
    let list_request =
        ListTasks { cluster: name.clone(), filter: TaskFilter::DesiredRunning, page_token: None };
    let build_describe_request = |tasks| DescribeTasks { cluster: name.clone(), tasks };
    let tasks = collector
        .send_batches(
            &collector.list_all_pages(list_request).await?,
            DescribeTasks::MAX_BATCH_SIZE,
            build_describe_request,
        )
        .await?;
    let provisioning_tasks = tasks
        .iter()
        .filter(|task| task.status == TaskStatus::Provisioning && is_auto_scaling(&task.capacity));
    collector.record_usage(Limit::Provisioning, LimitUsage::new(name, provisioning_tasks.count()));
    Some(())
}

/// The quota applies only to ECS services, so `direct` services are skipped.
async fn measure_tasks_per_service(
    collector: &UsageCollector,
    cluster: &ClusterName,
    measured_services: &[MeasuredService],
) {
    let names = (measured_services.iter())
        .filter(|service| {
            service.scheduler.get_capabilities().has_ecs_service && service.key.cluster == *cluster
        })
        .map(|service| service.key.name.clone());
    let build_describe_request = |names| DescribeServices { cluster: cluster.clone(), names };
    let names = names.unique().collect_vec();
    let services = collector
        .send_batches(&names, DescribeServices::MAX_BATCH_SIZE, build_describe_request)
        .await;
    for service in
        services.into_iter().flatten().filter(|service| service.status == EcsServiceStatus::Active)
    {
        let scope = format!("{cluster}/{}", service.name);
        collector
            .record_usage(Limit::TasksPerService, LimitUsage::new(scope, service.desired_count));
    }
}

async fn describe_container_instances(
    collector: &UsageCollector,
    cluster: &ClusterName,
) -> Option<Vec<ContainerInstance>> {
    let list_request =
        ListContainerInstances { cluster: cluster.clone(), only_draining: false, page_token: None };
    let build_describe_request = |container_instances| DescribeContainerInstances {
        cluster: cluster.clone(),
        container_instances,
    };
    collector
        .send_batches(
            &collector.list_all_pages(list_request).await?,
            DescribeContainerInstances::MAX_BATCH_SIZE,
            build_describe_request,
        )
        .await
}

async fn measure_interfaces_per_instance(
    collector: &UsageCollector,
    clusters: &[Cluster],
) -> Option<()> {
    let clusters_with_instances =
        clusters.iter().filter(|cluster| cluster.container_instance_count > 0);
    let instances = join_all(
        clusters_with_instances
            .map(|cluster| describe_container_instances(collector, &cluster.name)),
    )
    .await;
    let instances_by_type = (instances.into_iter().flatten().flatten())
        .filter_map(|instance| Some((instance.instance_type.clone()?, instance)))
        .into_group_map();
    let instance_type_names = instances_by_type.keys().cloned().sorted().collect_vec();
    let build_describe_request =
        |instance_type_names| DescribeInstanceTypes { types: instance_type_names };
    for (instance_type, max_interfaces) in collector
        .send_batches(&instance_type_names, INSTANCE_TYPE_BATCH_SIZE, build_describe_request)
        .await?
    {
        let instances = instances_by_type.get(&instance_type).map_or(&[][..], Vec::as_slice);
        let max_task_count =
            instances.iter().map(|instance| instance.task_count).max().unwrap_or(0);
        let trunking_count = instances.iter().filter(|instance| instance.has_eni_trunking).count();
        let trunking_limit = match estimate_trunking_task_limit(&instance_type) {
            Some(task_limit) => format!("about {task_limit} with trunking"),
            None => "unknown with trunking".to_owned(),
        };
        // The primary network interface of the instance is not available to tasks.
        let detail = format!(
            "on the instance with the most tasks; task limit {} without trunking, \
             {trunking_limit}; trunking is enabled on {trunking_count} of {} instances",
            max_interfaces.saturating_sub(1),
            instances.len(),
        );
        collector.record_usage(
            Limit::InterfacesPerInstance,
            LimitUsage::new(instance_type, max_task_count).with_detail(detail),
        );
    }
    Some(())
}

/// Estimates the task limit of `instance_type` with ENI trunking, which no API returns. In AWS's
/// table the limit depends on the instance size, and most supported families have these values.
fn estimate_trunking_task_limit(instance_type: &str) -> Option<u32> {
    let (family, instance_size) = instance_type.split_once('.')?;
    if family.starts_with('t') || family.ends_with("-flex") {
        return None;
    }
    Some(match instance_size {
        "medium" => 4,
        "large" => 10,
        "xlarge" => 20,
        _ => match instance_size.strip_suffix("xlarge")?.parse::<u32>().ok()? {
            ..4 => 40,
            4..16 => 60,
            16.. => 120,
        },
    })
}
