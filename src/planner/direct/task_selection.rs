//! Selects the tasks that count towards the replica targets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::placement::{PlacementCandidate, list_placement_candidates};
use super::replica_targets::ReplicaTargets;
use crate::inventory::{Readiness, StopState, TrackedTask};
use crate::model::{Capacity, RevisionId, Zone};
use crate::planner::capacity::split_by_capacity;
use crate::planner::input::PlanningInput;
use crate::rollout::Revision;

/// A partition of the tasks that are not terminating.
#[derive(Default)]
pub struct TaskSelection<'a> {
    pub retained_tasks: BTreeMap<&'a RevisionId, Vec<&'a TrackedTask>>,
    pub excess_tasks: Vec<&'a TrackedTask>,
}

impl<'a> TaskSelection<'a> {
    pub fn get_retained_tasks(&self, revision_id: &RevisionId) -> &[&'a TrackedTask] {
        self.retained_tasks.get(revision_id).map_or(&[], Vec::as_slice)
    }

    pub fn iter_retained_tasks(&self) -> impl Iterator<Item = &'a TrackedTask> {
        self.retained_tasks.values().flatten().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a TrackedTask> {
        self.iter_retained_tasks().chain(self.excess_tasks.iter().copied())
    }
}

pub fn select_tasks<'a>(input: &PlanningInput<'a>, targets: &ReplicaTargets) -> TaskSelection<'a> {
    let mut tasks_by_revision: BTreeMap<&RevisionId, Vec<&TrackedTask>> = BTreeMap::new();
    for tracked_task in input
        .inventory
        .tasks
        .values()
        .filter(|tracked_task| tracked_task.readiness != Readiness::Terminating)
    {
        tasks_by_revision.entry(&tracked_task.revision).or_default().push(tracked_task);
    }
    let mut selection = TaskSelection::default();
    for (revision_id, tasks) in tasks_by_revision {
        let desired_count =
            targets.desired_counts.get(revision_id).map_or(0, |&task_count| task_count as usize);
        if desired_count == 0 {
            selection.excess_tasks.extend(tasks);
            continue;
        }
        let retained_tasks = match input.record.find_revision(revision_id) {
            Some(revision) => select_revision_tasks(
                input,
                targets,
                revision,
                desired_count,
                tasks,
                &mut selection.excess_tasks,
            ),
            // A task whose revision is not in the record cannot be replaced, so it is retained.
            None => tasks,
        };
        selection.retained_tasks.insert(revision_id, retained_tasks);
    }
    selection
}

/// Whether the task has, or may have, been available, as opposed to unhealthy since its launch.
pub fn has_possibly_been_available(input: &PlanningInput, tracked_task: &TrackedTask) -> bool {
    tracked_task.available_since.is_some()
        || (tracked_task.is_inherited && input.is_stable_revision(&tracked_task.revision))
}

/// Returns at most `desired_count` of `tasks` to retain, and appends the others to `excess_tasks`.
fn select_revision_tasks<'a>(
    input: &PlanningInput,
    targets: &ReplicaTargets,
    revision: &Revision,
    desired_count: usize,
    tasks: Vec<&'a TrackedTask>,
    excess_tasks: &mut Vec<&'a TrackedTask>,
) -> Vec<&'a TrackedTask> {
    // If a shared dependency makes every task unhealthy, replacing all of them at once would add load to it.
    let max_replacement_count = desired_count.div_ceil(10);
    let (mut retained_tasks, mut unhealthy_tasks, mut draining_tasks) =
        (Vec::new(), Vec::new(), Vec::new());
    for tracked_task in tasks {
        let is_on_draining_instance = (tracked_task.task.container_instance.as_ref())
            .is_some_and(|instance_arn| input.resources.draining_instances.contains(instance_arn));
        let must_be_replaced = is_on_draining_instance
            || (revision.pinned_definition.is_some()
                && tracked_task.task.has_other_digest(revision));
        let partition = match tracked_task.readiness {
            _ if must_be_replaced => &mut *excess_tasks,
            Readiness::Draining if can_reregister(revision, tracked_task) => &mut draining_tasks,
            Readiness::Unhealthy
                if has_possibly_been_available(input, tracked_task)
                    && input.is_stable_revision(&revision.id) =>
            {
                &mut unhealthy_tasks
            }
            Readiness::Terminating | Readiness::Draining | Readiness::Unhealthy => {
                &mut *excess_tasks
            }
            Readiness::Starting | Readiness::AwaitingMinReady | Readiness::Ready => {
                &mut retained_tasks
            }
        };
        partition.push(tracked_task);
    }
    unhealthy_tasks
        .sort_by_key(|tracked_task| (tracked_task.unhealthy_since, &tracked_task.task.id));
    retained_tasks
        .extend(unhealthy_tasks.drain(max_replacement_count.min(unhealthy_tasks.len())..));
    excess_tasks.append(&mut unhealthy_tasks);

    // Re-registering a draining task is faster than launching a new one.
    let launching_count: u32 = (input.inventory.iter_sent_launches())
        .filter(|launch| launch.intent.revision == revision.id)
        .map(|launch| launch.intent.count)
        .sum();
    let reregister_count = desired_count
        .saturating_sub(retained_tasks.len() + launching_count as usize)
        .min(draining_tasks.len());
    draining_tasks.sort_by_key(|tracked_task| {
        (tracked_task.available_since.is_none(), &tracked_task.task.id)
    });
    retained_tasks.extend(draining_tasks.drain(..reregister_count));
    excess_tasks.append(&mut draining_tasks);

    let shares = split_by_capacity(&revision.fields, input.get_cluster(), desired_count as u32);
    // Rebalancing starts only when every desired task is ready, so it never delays a replacement.
    let can_rebalance = input.is_rebalancing_enabled
        && input.record.current_rollout.get_outcome().is_some()
        && targets.bounds.max_total as usize > desired_count
        && retained_tasks
            .iter()
            .filter(|tracked_task| tracked_task.readiness == Readiness::Ready)
            .count()
            >= desired_count;
    if can_rebalance {
        let mut misplaced_tasks = find_misplaced_tasks(input, revision, &shares, &retained_tasks);
        misplaced_tasks.truncate(max_replacement_count);
        retained_tasks.retain(|tracked_task| {
            !misplaced_tasks
                .iter()
                .any(|misplaced_task| std::ptr::eq(*misplaced_task, *tracked_task))
        });
        excess_tasks.extend(misplaced_tasks);
    }
    if retained_tasks.len() > desired_count {
        let mut sorted_tasks = sort_by_scale_down_order(retained_tasks, &shares);
        retained_tasks = sorted_tasks.split_off(sorted_tasks.len() - desired_count);
        excess_tasks.append(&mut sorted_tasks);
    }
    retained_tasks
}

fn can_reregister(revision: &Revision, tracked_task: &TrackedTask) -> bool {
    tracked_task.stop_state == StopState::NotRequested
        && tracked_task.unhealthy_since.is_none()
        && tracked_task.has_healthy_containers(&revision.definition_summary)
}

type TasksByZone<'a> = BTreeMap<Option<&'a Zone>, Vec<&'a TrackedTask>>;

/// Within each zone, the tasks are sorted by descending readiness, then by launch time.
fn group_by_capacity_and_zone<'a>(
    tasks: impl IntoIterator<Item = &'a TrackedTask>,
) -> BTreeMap<&'a Capacity, TasksByZone<'a>> {
    let mut tasks_by_capacity: BTreeMap<&Capacity, TasksByZone> = BTreeMap::new();
    for tracked_task in tasks {
        let tasks_by_zone = tasks_by_capacity.entry(&tracked_task.task.capacity).or_default();
        tasks_by_zone.entry(tracked_task.task.zone.as_ref()).or_default().push(tracked_task);
    }
    for zone_tasks in tasks_by_capacity.values_mut().flat_map(BTreeMap::values_mut) {
        zone_tasks.sort_by_key(|tracked_task| {
            (Reverse(tracked_task.readiness), tracked_task.launched_at, &tracked_task.task.id)
        });
    }
    tasks_by_capacity
}

/// Returns one capacity's tasks in round-robin order of their zones, the order of a balanced launch.
fn interleave_zones<'a>(tasks_by_zone: &TasksByZone<'a>) -> Vec<&'a TrackedTask> {
    let max_zone_size = tasks_by_zone.values().map(Vec::len).max().unwrap_or(0);
    (0..max_zone_size)
        .flat_map(|index| {
            tasks_by_zone.values().filter_map(move |zone_tasks| zone_tasks.get(index).copied())
        })
        .collect()
}

fn get_capacity_share(shares: &[(Capacity, u32)], capacity: &Capacity) -> usize {
    // ECS may report a capacity provider for a task that was launched with a launch type.
    let is_match = |(share_capacity, _): &&(Capacity, u32)| {
        share_capacity == capacity
            || (shares.len() == 1 && share_capacity.get_pool() == capacity.get_pool())
    };
    shares.iter().find(is_match).map_or(0, |(_, task_count)| *task_count as usize)
}

/// Sorts by ascending readiness. Among equally ready tasks, those beyond their capacity's share come
/// first, starting with the zone that has the most tasks.
fn sort_by_scale_down_order<'a>(
    tasks: Vec<&'a TrackedTask>,
    shares: &[(Capacity, u32)],
) -> Vec<&'a TrackedTask> {
    let keyed_tasks =
        group_by_capacity_and_zone(tasks).into_iter().flat_map(|(capacity, tasks_by_zone)| {
            let share_count = get_capacity_share(shares, capacity) as i64;
            (0..).zip(interleave_zones(&tasks_by_zone)).map(move |(index, tracked_task)| {
                ((tracked_task.readiness, share_count - index), tracked_task)
            })
        });
    keyed_tasks
        .sorted_by_key(|(sort_key, _)| *sort_key)
        .map(|(_, tracked_task)| tracked_task)
        .collect()
}

/// Returns the zones in which `capacity` can launch now. `None` is a placement whose zone ECS selects.
fn list_available_zones(
    input: &PlanningInput,
    revision: &Revision,
    capacity: &Capacity,
) -> Vec<Option<Zone>> {
    let is_available = |PlacementCandidate { placement, .. }: &PlacementCandidate| {
        input.inventory.placement_backoff.get_retry_time(placement, false).is_none_or(|retry_at| {
            retry_at <= input.now
                && input
                    .inventory
                    .iter_sent_launches()
                    .all(|launch| launch.get_placement() != *placement)
        })
    };
    let candidates = list_placement_candidates(input, &revision.fields, capacity).into_iter();
    candidates.filter(is_available).map(|candidate| candidate.zone).unique().collect()
}

/// Returns the tasks whose replacements could be launched now, in a capacity or zone below its share.
fn find_misplaced_tasks<'a>(
    input: &PlanningInput,
    revision: &Revision,
    shares: &[(Capacity, u32)],
    retained_tasks: &[&'a TrackedTask],
) -> Vec<&'a TrackedTask> {
    let mut misplaced_tasks = Vec::new();
    if shares.iter().any(|(capacity, _)| list_available_zones(input, revision, capacity).is_empty())
    {
        return misplaced_tasks;
    }
    for (capacity, tasks_by_zone) in group_by_capacity_and_zone(retained_tasks.iter().copied()) {
        let share_count = get_capacity_share(shares, capacity);
        let capacity_tasks = interleave_zones(&tasks_by_zone);
        let available_zones =
            list_available_zones(input, revision, capacity).into_iter().flatten().collect_vec();
        let zone_groups = (available_zones.iter())
            .map(|zone| tasks_by_zone.get(&Some(zone)).map_or(&[][..], Vec::as_slice))
            .sorted_by_key(|zone_tasks| Reverse(zone_tasks.len()))
            .collect_vec();
        let other_zone_count = capacity_tasks.len()
            - zone_groups.iter().map(|zone_tasks| zone_tasks.len()).sum::<usize>();
        if zone_groups.is_empty() && shares.len() > 1 {
            misplaced_tasks.extend(capacity_tasks.into_iter().skip(share_count).rev());
        }
        let balanced_count = share_count.saturating_sub(other_zone_count);
        for (zone_index, zone_tasks) in zone_groups.iter().enumerate() {
            let zone_share = balanced_count / zone_groups.len()
                + usize::from(zone_index < balanced_count % zone_groups.len());
            misplaced_tasks.extend(zone_tasks.iter().skip(zone_share).rev());
        }
    }
    misplaced_tasks
}
