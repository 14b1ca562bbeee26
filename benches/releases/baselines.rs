//! Baselines: releases by ECS's scheduler, started and awaited as scripts do. Their calls have no
//! latency.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use ecs_roll::model::api::{
    CreateService, DescribeServices, RegisterTaskDefinition, UpdateService,
};
use ecs_roll::model::{
    ApiError, ApiErrorKind, DefinitionArn, EcsService, ServiceSpec, Time, seconds,
};
use ecs_roll::sim::Account;

use crate::run::Run;

/// The poll interval of `aws ecs wait services-stable`. The real waiter also times out after ten
/// minutes.
const WAITER_INTERVAL: Duration = seconds(15);
/// The maximum difference between the start times of parallel jobs.
const MAX_START_OFFSET: Duration = seconds(5);
/// The SDK's standard retry mode: three attempts, with a random backoff of up to 1 s and then 2 s.
const MAX_ATTEMPTS: u32 = 3;

/// The best case for ECS's scheduler: one script that deploys the largest service first, retries a
/// throttled call every second indefinitely, and then polls ten services per call.
pub fn run_ecs_scheduler(account: &mut Account, specs: &[ServiceSpec]) -> Run {
    let started_at = Run::start_measurement(account);
    let mut specs: Vec<&ServiceSpec> = specs.iter().collect();
    specs.sort_by_key(|spec| Reverse(spec.replicas));
    for spec in &specs {
        let arn = retry_while_throttled(account, |account| register_definition(account, spec));
        retry_while_throttled(account, |account| deploy_service(account, spec, &arn));
    }
    let mut unstable_batches: Vec<&[&ServiceSpec]> =
        specs.chunks(DescribeServices::MAX_BATCH_SIZE).collect();
    while !unstable_batches.is_empty() {
        account.advance_time(WAITER_INTERVAL);
        unstable_batches.retain(|batch| {
            !retry_while_throttled(account, |account| is_every_service_stable(account, batch))
        });
    }
    Run::finish_measurement(
        account,
        started_at,
        &specs.iter().map(|spec| &spec.key).collect::<Vec<_>>(),
    )
}

fn retry_while_throttled<T>(
    account: &mut Account,
    call: impl Fn(&mut Account) -> Result<T, ApiError>,
) -> T {
    loop {
        match call(account) {
            Err(ApiError { kind: ApiErrorKind::Throttled, .. }) => account.advance_time(seconds(1)),
            result => return result.unwrap(),
        }
    }
}

enum Stage {
    Register,
    Deploy(DefinitionArn),
    Wait,
}

/// Runs one CI job per service. A job fails after `MAX_ATTEMPTS` failed attempts at a call.
pub fn run_independent_clients(account: &mut Account, specs: &[ServiceSpec], seed: u64) -> Run {
    let (started_at, mut rng) = (Run::start_measurement(account), fastrand::Rng::with_seed(seed));
    let max_start_offset = if specs.len() > 1 { MAX_START_OFFSET } else { Duration::ZERO };
    let mut jobs: Vec<(Stage, u32)> = specs.iter().map(|_| (Stage::Register, 0)).collect();
    let mut pending_jobs: BinaryHeap<Reverse<(Time, usize)>> = (0..specs.len())
        .map(|job_index| Reverse((started_at + max_start_offset.mul_f64(rng.f64()), job_index)))
        .collect();
    let mut deployed_keys = Vec::new();
    while let Some(Reverse((now, job_index))) = pending_jobs.pop() {
        account.advance_clock_to(now);
        let ((stage, failure_count), spec) = (&mut jobs[job_index], &specs[job_index]);
        let next_stage = match stage {
            Stage::Register => {
                register_definition(account, spec).map(|arn| Some((Stage::Deploy(arn), now)))
            }
            Stage::Deploy(arn) => deploy_service(account, spec, arn).map(|()| {
                deployed_keys.push(&spec.key);
                Some((Stage::Wait, now + WAITER_INTERVAL))
            }),
            Stage::Wait => is_every_service_stable(account, &[spec])
                .map(|is_stable| (!is_stable).then_some((Stage::Wait, now + WAITER_INTERVAL))),
        };
        match next_stage {
            Ok(Some((next_stage, due_at))) => {
                (*stage, *failure_count) = (next_stage, 0);
                pending_jobs.push(Reverse((due_at, job_index)));
            }
            Err(_) if *failure_count + 1 < MAX_ATTEMPTS => {
                pending_jobs.push(Reverse((
                    now + seconds(1 << *failure_count).mul_f64(rng.f64()),
                    job_index,
                )));
                *failure_count += 1;
            }
            Ok(None) | Err(_) => {}
        }
    }
    Run::finish_measurement(account, started_at, &deployed_keys)
}

pub fn register_definition(
    account: &mut Account,
    spec: &ServiceSpec,
) -> Result<DefinitionArn, ApiError> {
    Ok(account
        .send_request(RegisterTaskDefinition { definition: spec.task_definition.clone() })?
        .arn)
}

pub fn deploy_service(
    account: &mut Account,
    spec: &ServiceSpec,
    arn: &DefinitionArn,
) -> Result<(), ApiError> {
    let (key, mut fields) = (spec.key.clone(), spec.fields.to_document());
    fields.insert("taskDefinition".into(), arn.as_str().into());
    if account.get_ecs_service(&key).is_some() {
        fields.retain(|name, _| name == "taskDefinition");
        return account.send_request(UpdateService { key, fields }).map(drop);
    }
    fields.insert("desiredCount".into(), spec.replicas.into());
    account.send_request(CreateService { token: key.name.as_str().into(), key, fields }).map(drop)
}

/// The waiter's success condition. A new service meets it once its tasks run, even if they are
/// unhealthy.
fn is_every_service_stable(
    account: &mut Account,
    specs: &[&ServiceSpec],
) -> Result<bool, ApiError> {
    let cluster = specs[0].key.cluster.clone();
    let names = specs.iter().map(|spec| spec.key.name.clone()).collect();
    let is_stable = |service: &EcsService| matches!(&service.deployments[..], [deployment] if deployment.running_count == service.desired_count);
    Ok(account.send_request(DescribeServices { cluster, names })?.iter().all(is_stable))
}
