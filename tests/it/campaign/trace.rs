//! Formats the trace of one seed: its actions, its write calls and failed calls, and each process's
//! events.

use ecs_roll::model::api::{Call, Reply};
use ecs_roll::model::{Event, Time};
use ecs_roll::rollout::{Claim, ServiceRecord};
use ecs_roll::sim::RecordedCall;
use ecs_roll::store::ItemBody;
use itertools::Itertools;

use super::campaign_run::CampaignRun;

pub fn format_trace(run: &CampaignRun) -> String {
    let simulation = &run.simulation;
    let mut lines: Vec<(Time, String)> = run.notes.clone().unwrap_or_default();
    for &pid in &run.pids {
        let event_lines = simulation
            .get_events(pid)
            .iter()
            .filter_map(|(timestamp, event)| Some((*timestamp, format_event(event)?)));
        lines.extend(
            event_lines
                .dedup_by(|previous_line, next_line| previous_line.1 == next_line.1)
                .map(|(timestamp, line)| (timestamp, format!("    {pid:?} {line}"))),
        );
    }
    let calls = simulation.get_recorded_calls().iter().filter_map(|call| {
        Some((call.timestamp, format!("      {:?} {}", call.pid, format_call(call)?)))
    });
    lines.extend(calls.dedup_by(|previous_line, next_line| previous_line.1 == next_line.1));
    lines.sort_by_key(|(timestamp, _)| *timestamp);
    let started_at = lines.first().map_or(Time::EPOCH, |(timestamp, _)| *timestamp);
    let timeline = lines.iter().map(|(timestamp, line)| {
        format!("{:>8.2} {line}\n", (*timestamp - started_at).as_secs_f64())
    });
    let tasks = simulation.account.list_alive_tasks().into_iter().map(|task| {
        format!(
            "alive: {:.6} of {} is {:?} at {}\n",
            task.id,
            task.group,
            task.status,
            task.ip.as_deref().unwrap_or("-")
        )
    });
    timeline.chain(tasks).collect()
}

fn format_event(event: &Event) -> Option<String> {
    Some(match event {
        Event::StatusChanged(status) => {
            let (tasks, wait_reason) =
                (status.tasks, status.wait_reason.as_ref().map_or("", |reason| reason.get_label()));
            format!(
                "{} {}: {}/{} ready, {} starting, {} unhealthy, {} old, {} draining; {wait_reason}",
                status.key.name,
                status.phase,
                tasks.ready_count,
                status.replicas,
                tasks.starting_count,
                tasks.unhealthy_count,
                tasks.old_count,
                tasks.draining_count
            )
        }
        Event::Warning { diagnostic, .. } => format!("warns: {diagnostic}"),
        Event::LeadershipChanged { is_leader: true, .. } => "elected leader".into(),
        _ => return None,
    })
}

fn format_call(RecordedCall { call, response, .. }: &RecordedCall) -> Option<String> {
    let arguments = match call {
        Call::RunTask(call) => format!("{} of {}, token {:.6}", call.count, call.group, call.token),
        Call::StopTask(call) => format!("{:.6}", call.task),
        Call::RegisterTargets(call) => {
            format!("{} {}", call.group.get_name(), call.targets.iter().join(" "))
        }
        Call::DeregisterTargets(call) => {
            format!("{} {}", call.group.get_name(), call.targets.iter().join(" "))
        }
        Call::RegisterInstance(call) => format!("{:.6}", call.instance.id),
        Call::DeregisterInstance(call) => format!("{:.6}", call.instance_id),
        Call::CreateService(call) => call.key.to_string(),
        Call::UpdateService(call) => format!("{} {}", call.key, call.fields.keys().join(" ")),
        Call::DeleteService(call) => call.key.to_string(),
        Call::PutItem(call) => format_written_item(&call.item.key.id, &call.item.body)?,
        _ if response.is_err() => String::new(),
        _ => return None,
    };
    let formatted_result = match response {
        Ok(Reply::RunTask(launch_response)) => {
            let tasks = launch_response.tasks.iter().map(|task| format!("{:.6}", task.id));
            format!(
                " -> {}",
                tasks
                    .chain(
                        launch_response
                            .failures
                            .iter()
                            .map(|failure| format!("{:?}", failure.cause))
                    )
                    .join(" ")
            )
        }
        Ok(_) => String::new(),
        Err(error) => format!(" -> {:?}", error.kind),
    };
    Some(format!("{} {arguments}{formatted_result}", call.get_operation().get_name()))
}

fn format_written_item(id: &str, body: &str) -> Option<String> {
    if id.starts_with("claim#") {
        let claim = Claim::decode_body(body).ok()?;
        let tokens =
            claim.launch_intents.iter().map(|intent| format!("{:.6}", intent.token)).join(" ");
        let targets = claim.targets.iter().flat_map(|(task, targets)| {
            targets.iter().map(move |(_, target)| format!("{task:.6}={}", target.id))
        });
        return Some(format!("{id} launch intents [{tokens}] targets [{}]", targets.format(" ")));
    }
    let record = ServiceRecord::decode_body(body).ok()?;
    let rollout = &record.current_rollout;
    let state = format!("{:?}", rollout.state);
    let flags = [(rollout.is_paused, " paused"), (rollout.has_been_available, " served")];
    Some(format!(
        "{id} generation {} {} {:?} of {:.6}, step {}{}: {state:.200}",
        rollout.generation,
        rollout.trigger,
        rollout.desired_state.replicas,
        rollout.desired_state.revision,
        rollout.canary_step_index,
        flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).join("")
    ))
}
