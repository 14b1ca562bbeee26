//! The public interface of a simulated account. Its methods delegate to the modules that implement
//! the behavior.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::dispatch::handle_local_call;
use super::events::{advance_clock_to, advance_time};
use super::external_events::{
    crash_task, delete_cloud_map_service, delete_service_externally, delete_target_group,
    deploy_service_externally, deregister_definition, deregister_target_externally,
    drain_container_instance, fail_health_checks, fail_zone, interrupt_spot_tasks, interrupt_task,
    register_target_externally, restore_health_checks, retire_task, stop_task_externally,
    terminate_container_instance, update_service_externally,
};
use super::fault_injection::clear_faults;
use super::import::{
    import_definition, import_instance, import_service, import_target, import_task,
};
use super::limits::{
    get_limit, set_external_rate, set_external_usage, set_limit, set_quota, set_rate,
};
use super::provisioning::provision_resources;
use super::state::{
    AccountState, FaultRule, GroundTruth, ImageBehavior, InjectedFault, InstanceType,
    InsufficientTokensBehavior, ServiceStats, Stats, Violation,
};
use super::timings::Timings;
use crate::model::api::{Item, ItemKey, RegisteredTaskDefinition, SnsMessage};
use crate::model::{
    AccountSpec, Alarm, ApiError, ApiErrorKind, ApiOperation, Call, CloudMapInstance,
    CloudMapService, CloudTrailEvent, Cluster, ClusterName, ContainerInstance,
    ContainerInstanceArn, Diagnostic, EcsService, Limit, LimitValue, LoadBalancerArn, ProviderName,
    RegistryArn, Reply, Request, SecurityGroup, ServiceKey, ServiceSpec, Subnet, Target,
    TargetGroup, TargetGroupArn, TargetHealth, Task, TaskId, Time, Zone,
};
use crate::rollout::ServiceRecord;
use crate::sim::ground_truth::queries::{
    get_service_stats, has_external_stop_since, list_images_serving_since,
};
use crate::sim::invariants::leaks::{find_leaks, format_violations_and_leaks};
use crate::sim::services::cloud_map::{
    add_cloud_map_service, list_cloud_map_instances, remove_instance,
};
use crate::sim::services::cloudtrail::{add_trail_event, record_throttle};
use crate::sim::services::cloudwatch::{add_alarm, set_alarm_state};
use crate::sim::services::cloudwatch_logs::{add_log_group, write_log};
use crate::sim::services::dynamodb::{add_item, add_table, delete_table, restore_table};
use crate::sim::services::ec2::{add_subnet, set_free_addresses};
use crate::sim::services::ecs::clusters::add_cluster;
use crate::sim::services::ecs::container_instances::{
    add_capacity_provider, add_container_instance, add_container_instances,
};
use crate::sim::services::ecs::services::get_ecs_service;
use crate::sim::services::ecs::task_behavior::{
    set_image_behavior, set_image_behavior_with_probability,
};
use crate::sim::services::elb::target_groups::{
    add_target_group, disable_health_check, list_targets, set_cross_zone,
};
use crate::sim::services::sns::{add_topic, list_published_messages};

/// One simulated AWS account in one Region.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Account {
    pub(super) state: AccountState,
}

impl Account {
    /// Creates an empty account in us-east-1 with realistic timings, AWS's default rates and high
    /// quotas.
    pub fn new(seed: u64) -> Account {
        Account { state: AccountState::new(seed) }
    }

    pub fn with_timings(mut self, timings: Timings) -> Account {
        self.state.timings = timings;
        self
    }

    pub fn get_timings(&self) -> &Timings {
        &self.state.timings
    }

    pub fn get_timings_mut(&mut self) -> &mut Timings {
        &mut self.state.timings
    }

    /// Call this before adding resources, because their ARNs contain `id` and `region`.
    pub fn set_id_and_region(&mut self, id: &str, region: &str) {
        (self.state.id, self.state.region) = (id.to_owned(), region.to_owned());
    }

    /// Handles a client's `call` at the current time, with no network delay.
    pub fn handle_call(&mut self, call: &Call) -> Result<Reply, ApiError> {
        handle_local_call(&mut self.state, call)
    }

    /// The typed form of [`Account::handle_call`].
    pub fn send_request<R: Request>(&mut self, request: R) -> Result<R::Output, ApiError> {
        let reply = self.handle_call(&request.into_call())?;
        R::extract_output(reply).ok_or_else(|| {
            ApiError::new(
                ApiErrorKind::Unavailable,
                R::OPERATION,
                "the reply does not match the request's operation",
            )
        })
    }

    /// Resets every counter, minimum and maximum.
    pub fn reset_stats(&mut self) {
        self.state.reset_stats();
    }

    /// Returns the latest record that was written for service `key`.
    pub fn get_record(&self, key: &ServiceKey) -> Option<&ServiceRecord> {
        self.state.get_record(key)
    }

    /// Returns the invariant violations so far.
    pub fn get_violations(&self) -> &[Violation] {
        &self.state.checker.violations
    }

    /// Sets how long a polling client may take to observe a change. The default is 30 s.
    pub fn set_max_observation_lag(&mut self, lag: Duration) {
        self.state.checker.max_observation_lag = lag;
    }

    pub fn get_stats(&self) -> &Stats {
        &self.state.stats
    }

    /// Returns the current state of task `id`, without read staleness.
    pub fn get_task(&self, id: &str) -> Option<&Arc<Task>> {
        self.state.get_task(id)
    }

    /// Returns the value of `limit`. Adjustable quotas default to far more than a new account has.
    pub fn get_limit(&self, limit: Limit) -> LimitValue {
        get_limit(&self.state, limit)
    }

    /// Overrides `limit`. `vpc.addresses` resizes every subnet. `ec2.interfaces-per-instance`
    /// applies to container instances that are generated afterwards.
    pub fn set_limit(&mut self, limit: Limit, limit_value: LimitValue) {
        set_limit(&mut self.state, limit, limit_value)
    }

    pub fn set_rate(&mut self, limit: Limit, burst: f64, rate: f64) {
        set_rate(&mut self.state, limit, burst, rate)
    }

    pub fn set_quota(&mut self, limit: Limit, quota: u32) {
        set_quota(&mut self.state, limit, quota)
    }

    /// Makes other users consume `tokens_per_second` from the bucket of `limit` from now on.
    pub fn set_external_rate(&mut self, limit: Limit, tokens_per_second: f64) {
        set_external_rate(&mut self.state, limit, tokens_per_second)
    }

    /// Sets other users' usage of a quota that is counted by Region, cluster, zone or namespace:
    /// vCPUs, PROVISIONING tasks, interfaces, Elastic IPs or Cloud Map instances.
    pub fn set_external_usage(&mut self, limit: Limit, usage: u32) {
        set_external_usage(&mut self.state, limit, usage)
    }

    pub fn set_insufficient_tokens_behavior(&mut self, behavior: InsufficientTokensBehavior) {
        self.state.limits.insufficient_tokens_behavior = behavior;
    }

    /// Sets whether Fargate tasks consume the account's EC2 network interface rate limits, as tasks
    /// on container instances do.
    pub fn set_fargate_eni_rate_limited(&mut self, is_limited: bool) {
        self.state.limits.is_fargate_eni_rate_limited = is_limited;
    }

    pub fn inject_fault(&mut self, rule: FaultRule) {
        self.state.fault_rules.push(rule);
    }

    pub fn clear_fault(&mut self, fault: InjectedFault) {
        self.state.fault_rules.retain(|rule| rule.fault != fault);
    }

    /// Removes all fault rules and restores all failed zones.
    pub fn clear_faults(&mut self) {
        clear_faults(&mut self.state)
    }

    /// Whether all desired tasks of service `key` serve: those of its record under `direct`, and
    /// those of its PRIMARY deployment under `native`.
    pub fn is_fully_served(&self, key: &ServiceKey) -> bool {
        self.state.ground_truth.get(key).is_some_and(GroundTruth::is_fully_served)
    }

    /// Counts the serving tasks of service `key`, at a lower cost than `get_service_stats`.
    pub fn count_serving_tasks(&self, key: &ServiceKey) -> u32 {
        self.state
            .ground_truth
            .get(key)
            .map_or(0, |service_ground_truth| service_ground_truth.serving_count)
    }

    /// Returns the image of each task that serves, or that served until an external failure after
    /// `since`.
    pub fn list_images_serving_since(&self, key: &ServiceKey, since: Time) -> Vec<&str> {
        list_images_serving_since(&self.state, key, since)
    }

    /// Returns whether a task of service `key` began to stop at or after `since`, without a request
    /// from the client.
    pub fn has_external_stop_since(&self, key: &ServiceKey, since: Time) -> bool {
        has_external_stop_since(&self.state, key, since)
    }

    pub fn get_service_stats(&self, key: &ServiceKey) -> ServiceStats {
        get_service_stats(&self.state, key)
    }

    /// Returns the sum of the sampled load balancer and Cloud Map registration delays of task `id`.
    pub fn get_registration_delay(&self, id: &TaskId) -> Duration {
        self.state.tasks.get(id).map_or(Duration::ZERO, |task| task.registration_delay)
    }

    /// Returns the tasks of service `key` that have no stop request, oldest first.
    pub fn list_service_tasks(&self, key: &ServiceKey) -> Vec<Arc<Task>> {
        self.state.iter_alive_tasks(key).map(|task| task.view.clone()).collect()
    }

    /// Returns the resources that clients have leaked. Skips the tasks of a service with an
    /// unfinished rollout, which may need any of them.
    pub fn find_leaks(&self) -> Vec<Violation> {
        find_leaks(&self.state)
    }

    /// Formats every violation so far and every current leak, one per line. Empty if there are
    /// none.
    pub fn format_violations_and_leaks(&self) -> String {
        format_violations_and_leaks(&self.state)
    }

    pub fn register_scalable_target(&mut self, service: &ServiceKey) {
        self.state.scalable_targets.insert(service.clone());
    }

    /// Adds a Cloud Map service, or updates its settings. Ignores `service.instance_count`.
    pub fn add_cloud_map_service(&mut self, arn: RegistryArn, service: CloudMapService) {
        add_cloud_map_service(&mut self.state, arn, service)
    }

    /// Returns the instances that Cloud Map service `service_arn` lists.
    pub fn list_cloud_map_instances(&self, service_arn: &RegistryArn) -> Vec<&CloudMapInstance> {
        list_cloud_map_instances(&self.state, service_arn)
    }

    /// Removes an instance immediately, as another user can. DNS resolvers cache it for the TTL.
    pub fn remove_instance(&mut self, service_arn: &RegistryArn, instance_id: &str) {
        remove_instance(&mut self.state, service_arn, instance_id)
    }

    /// Records that a call of `operation` by `caller` was throttled at the current time.
    pub fn record_throttle(&mut self, operation: ApiOperation, caller: &str) {
        record_throttle(&mut self.state, operation, caller)
    }

    pub fn add_trail_event(&mut self, event: CloudTrailEvent) {
        add_trail_event(&mut self.state, event)
    }

    /// Adds `alarm` in its observed state.
    pub fn add_alarm(&mut self, alarm: Alarm) {
        add_alarm(&mut self.state, alarm)
    }

    /// Forces alarm `name` to fire, or stops forcing it. Creates the alarm if it does not exist.
    pub fn set_alarm_state(&mut self, name: &str, is_firing: bool) {
        set_alarm_state(&mut self.state, name, is_firing)
    }

    pub fn delete_alarm(&mut self, name: &str) {
        self.state.alarms.remove(name);
    }

    pub fn add_log_group(&mut self, group: &str) {
        add_log_group(&mut self.state, group)
    }

    pub fn delete_log_group(&mut self, group: &str) {
        self.state.logs.groups.remove(group);
    }

    /// Writes `message` to the log stream of `container` in task `id`, if it uses the awslogs
    /// driver.
    pub fn write_log(&mut self, id: &TaskId, container: &str, message: &str) {
        write_log(&mut self.state, id, container, message)
    }

    /// Creates the table in the ACTIVE state.
    pub fn add_table(&mut self) {
        add_table(&mut self.state)
    }

    /// Writes an observed `item`. Add records before the tasks that they describe.
    pub fn add_item(&mut self, item: Item) {
        add_item(&mut self.state, item)
    }

    pub fn iter_items(&self) -> impl Iterator<Item = &Item> {
        self.state.table.items.values()
    }

    /// Deletes the table as another user would. The ground truth keeps each service's last record.
    pub fn delete_table(&mut self) {
        delete_table(&mut self.state)
    }

    /// Replaces all items with `backup`, as a point-in-time restore does.
    pub fn restore_table(&mut self, backup: &[Item]) {
        restore_table(&mut self.state, backup)
    }

    /// Deletes the item `key` as another user would.
    pub fn remove_item(&mut self, key: &ItemKey) {
        self.state.table.items.remove(key);
    }

    pub fn has_point_in_time_recovery(&self) -> bool {
        self.state.table.has_point_in_time_recovery
    }

    /// Adds or replaces `subnet`. Its `available_address_count` applies as given, regardless of
    /// existing tasks.
    pub fn add_subnet(&mut self, subnet: Subnet) {
        add_subnet(&mut self.state, subnet)
    }

    pub fn set_free_addresses(&mut self, subnet: &str, available_count: u32) {
        set_free_addresses(&mut self.state, subnet, available_count)
    }

    pub fn delete_subnet(&mut self, subnet: &str) {
        self.state.network.subnets.remove(subnet);
    }

    pub fn add_security_group(&mut self, group: SecurityGroup) {
        self.state.network.security_groups.insert(group.id.clone(), group);
    }

    /// Adds `group` and its load balancers, or updates its settings. Without a load balancer, its
    /// targets are `Target.NotInUse`.
    pub fn add_target_group(&mut self, group: TargetGroup, deregistration_delay_seconds: u32) {
        add_target_group(&mut self.state, group, deregistration_delay_seconds)
    }

    pub fn get_target_group(&self, arn: &TargetGroupArn) -> Option<&TargetGroup> {
        self.state.load_balancing.target_groups.get(arn).map(|group| &group.view)
    }

    /// Makes targets that are registered in `arn` from now on `Target.HealthCheckDisabled`.
    pub fn disable_health_check(&mut self, arn: &TargetGroupArn) {
        disable_health_check(&mut self.state, arn)
    }

    pub fn set_cross_zone(&mut self, arn: &LoadBalancerArn, is_enabled: bool) {
        set_cross_zone(&mut self.state, arn, is_enabled)
    }

    /// Returns the current targets of `group`, including draining ones.
    pub fn list_targets(&self, group: &TargetGroupArn) -> Vec<(Target, TargetHealth)> {
        list_targets(&self.state, group)
    }

    /// Adds a topic. If `arn` ends in `.fifo`, it deduplicates messages by ID for five minutes.
    pub fn add_topic(&mut self, arn: &str) {
        add_topic(&mut self.state, arn)
    }

    /// Returns the latest messages that were published to `topic`, oldest first.
    pub fn list_published_messages(&self, topic: &str) -> Vec<&SnsMessage> {
        list_published_messages(&self.state, topic)
    }

    /// Adds `cluster`, ignoring its task and container instance counts.
    pub fn add_cluster(&mut self, cluster: Cluster) {
        add_cluster(&mut self.state, cluster)
    }

    /// Returns the number of revisions in `family`.
    pub fn count_definition_revisions(&self, family: &str) -> usize {
        self.state.task_definitions.families.get(family).map_or(0, BTreeMap::len)
    }

    /// Adds `instance_count` container instances to `cluster`, spread evenly over three zones.
    pub fn add_container_instances(
        &mut self,
        cluster: &str,
        instance_count: u32,
        instance_type: &InstanceType,
    ) -> Vec<ContainerInstanceArn> {
        add_container_instances(&mut self.state, cluster, instance_count, instance_type)
    }

    /// Adds an observed container instance. Its task count starts at 0 and grows as tasks are
    /// imported.
    pub fn add_container_instance(
        &mut self,
        cluster: &str,
        instance: ContainerInstance,
        instance_type: InstanceType,
        provider: Option<ProviderName>,
    ) {
        add_container_instance(&mut self.state, cluster, instance, instance_type, provider)
    }

    /// Adds an Auto Scaling group capacity provider with managed scaling and no instances.
    pub fn add_capacity_provider(
        &mut self,
        cluster: &str,
        name: &str,
        instance_type: InstanceType,
        max_instances: u32,
    ) {
        add_capacity_provider(&mut self.state, cluster, name, instance_type, max_instances)
    }

    pub fn get_container_instances(&self, cluster: &str) -> Vec<ContainerInstance> {
        self.state.iter_container_instances(cluster).map(|instance| instance.view.clone()).collect()
    }

    /// Assigns `behavior` to every later task whose image name contains `pattern`.
    pub fn set_image_behavior(&mut self, pattern: &str, behavior: ImageBehavior) {
        set_image_behavior(&mut self.state, pattern, behavior)
    }

    /// Like `set_image_behavior`, but applies with `probability`. The last rule that applies takes
    /// precedence.
    pub fn set_image_behavior_with_probability(
        &mut self,
        pattern: &str,
        behavior: ImageBehavior,
        probability: f64,
    ) {
        set_image_behavior_with_probability(&mut self.state, pattern, behavior, probability)
    }

    pub fn clear_image_behaviors(&mut self) {
        self.state.images.behavior_rules.clear();
    }

    /// Makes `image`, such as `app:latest`, resolve to `pushed_image`, such as `app:crash`.
    pub fn move_tag(&mut self, image: &str, pushed_image: &str) {
        self.state.images.moved_tags.insert(image.to_owned(), pushed_image.to_owned());
    }

    /// Makes pulls of `image` fail, by tag and by digest.
    pub fn delete_image(&mut self, image: &str) {
        self.state.images.deleted_images.insert(image.to_owned());
    }

    /// Returns every task without a stop request, oldest first within each cluster.
    pub fn list_alive_tasks(&self) -> Vec<Arc<Task>> {
        self.state.tasks.iter_alive().map(|task| task.view.clone()).collect()
    }

    /// Includes stopped tasks until they expire, after one hour.
    pub fn count_retained_tasks(&self) -> usize {
        self.state.tasks.tasks_by_id.len()
    }

    /// Returns the current state of ECS service `key`, without read staleness.
    pub fn get_ecs_service(&self, key: &ServiceKey) -> Option<EcsService> {
        get_ecs_service(&self.state, key)
    }

    /// Applies every event that is due by `time`. Does nothing if `time` is in the past.
    pub fn advance_clock_to(&mut self, time: Time) {
        advance_clock_to(&mut self.state, time)
    }

    pub fn advance_time(&mut self, duration: Duration) {
        advance_time(&mut self.state, duration)
    }

    pub fn get_id(&self) -> &str {
        &self.state.id
    }

    pub fn get_region(&self) -> &str {
        &self.state.region
    }

    pub fn now(&self) -> Time {
        self.state.now
    }

    pub fn import_definition(&mut self, registered_definition: RegisteredTaskDefinition) {
        import_definition(&mut self.state, registered_definition)
    }

    /// Imports an ECS service. Its scheduler launches any task that is not imported before time
    /// advances.
    pub fn import_service(&mut self, cluster: &ClusterName, observed_service: EcsService) {
        import_service(&mut self.state, cluster, observed_service)
    }

    /// Imports a healthy task that continues from `view.status`. Its address must already be
    /// excluded from its subnet's available count.
    pub fn import_task(&mut self, cluster: &ClusterName, view: &Task) {
        import_task(&mut self.state, cluster, view)
    }

    /// Imports `target`. A target without a task belongs to another user, and its `health` never
    /// changes.
    pub fn import_target(&mut self, group: &TargetGroupArn, target: &Target, health: TargetHealth) {
        import_target(&mut self.state, group, target, health)
    }

    pub fn import_instance(&mut self, service_arn: &RegistryArn, instance: CloudMapInstance) {
        import_instance(&mut self.state, service_arn, instance)
    }

    /// Creates or updates an ECS service from `spec`, as another tool would. Consumes no rate limit
    /// tokens, and ignores `spec.policy`.
    pub fn deploy_service_externally(
        &mut self,
        spec: &ServiceSpec,
    ) -> Result<EcsService, Diagnostic> {
        deploy_service_externally(&mut self.state, spec)
    }

    /// Sends a two-minute Spot interruption notice: `desiredStatus` is STOPPED while the task still
    /// runs.
    pub fn interrupt_task(&mut self, id: &TaskId) {
        interrupt_task(&mut self.state, id)
    }

    /// Interrupts each Spot task with `probability`, and returns the IDs of the interrupted tasks.
    pub fn interrupt_spot_tasks(&mut self, probability: f64) -> Vec<TaskId> {
        interrupt_spot_tasks(&mut self.state, probability)
    }

    /// Stops task `id` for Fargate task retirement.
    pub fn retire_task(&mut self, id: &TaskId) {
        retire_task(&mut self.state, id)
    }

    /// Stops task `id` as another user's StopTask call would.
    pub fn stop_task_externally(&mut self, id: &TaskId) {
        stop_task_externally(&mut self.state, id)
    }

    /// Makes the running task `id` exit with code 1.
    pub fn crash_task(&mut self, id: &TaskId) {
        crash_task(&mut self.state, id)
    }

    /// Makes the running task `id` fail its health checks while it keeps running.
    pub fn fail_health_checks(&mut self, id: &TaskId) {
        fail_health_checks(&mut self.state, id)
    }

    pub fn restore_health_checks(&mut self, id: &TaskId) {
        restore_health_checks(&mut self.state, id)
    }

    /// Stops the tasks in `zone`, and rejects launches there until `restore_zone`.
    pub fn fail_zone(&mut self, zone: &Zone) {
        fail_zone(&mut self.state, zone)
    }

    pub fn restore_zone(&mut self, zone: &Zone) {
        self.state.network.failed_zones.remove(zone);
    }

    /// Sets a container instance to DRAINING. ECS replaces only the tasks of ECS services.
    pub fn drain_container_instance(&mut self, cluster: &str, arn: &ContainerInstanceArn) {
        drain_container_instance(&mut self.state, cluster, arn)
    }

    pub fn terminate_container_instance(&mut self, cluster: &str, arn: &ContainerInstanceArn) {
        terminate_container_instance(&mut self.state, cluster, arn)
    }

    /// Deregisters `target` as another user would.
    pub fn deregister_target_externally(&mut self, group: &TargetGroupArn, target: &Target) {
        deregister_target_externally(&mut self.state, group, target)
    }

    /// Registers `target` as another user's.
    pub fn register_target_externally(&mut self, group: &TargetGroupArn, target: &Target) {
        register_target_externally(&mut self.state, group, target)
    }

    pub fn delete_target_group(&mut self, group: &TargetGroupArn) {
        delete_target_group(&mut self.state, group)
    }

    pub fn delete_cloud_map_service(&mut self, service_arn: &RegistryArn) {
        delete_cloud_map_service(&mut self.state, service_arn)
    }

    /// Makes a revision INACTIVE.
    pub fn deregister_definition(&mut self, name: &str) {
        deregister_definition(&mut self.state, name)
    }

    /// Calls UpdateService as another user, such as an autoscaler. Returns `None` if ECS rejects
    /// the call.
    pub fn update_service_externally(
        &mut self,
        key: &ServiceKey,
        fields: serde_json::Value,
    ) -> Option<EcsService> {
        update_service_externally(&mut self.state, key, fields)
    }

    /// Calls DeleteService as another user. Returns whether the service existed.
    pub fn delete_service_externally(&mut self, key: &ServiceKey) -> bool {
        delete_service_externally(&mut self.state, key)
    }

    /// Creates the resources that `services` refer to and that do not exist yet. Applies
    /// `account_spec.limits`, and gives an empty account the ID and Region of `account_spec`.
    pub fn provision_resources(&mut self, services: &[ServiceSpec], account_spec: &AccountSpec) {
        provision_resources(&mut self.state, services, account_spec)
    }
}
