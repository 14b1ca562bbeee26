//! The seeded fault campaign. docs/reliability.md describes its checks and how to run more seeds.

mod actions;
mod campaign_run;
mod directed_cases;
mod issued_command;
mod oracle;
mod phases;
mod prune;
mod regressions;
mod repository;
mod service_set;
mod state_table;
mod stepping;
mod sync;
mod trace;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use strum::IntoEnumIterator;

use self::actions::{CampaignAction, iter_injectable_faults};
use self::campaign_run::{CampaignRun, CheckResult, HitCounts, SKEWED_CLOCK, TWO_CONTROLLERS};
use self::phases::run_phases;

const DEFAULT_SEEDS: Range<u64> = 0..300;

/// A seed takes milliseconds. If none finishes within this time, a process is looping without
/// yielding.
const HANG_TIMEOUT: Duration = Duration::from_mins(2);

fn run_catching_panics(run: &mut CampaignRun) -> CheckResult {
    catch_unwind(AssertUnwindSafe(|| run_phases(run))).unwrap_or_else(|panic| {
        let panic_message = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!(
            "panic: {}",
            panic_message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("")
        ))
    })
}

fn format_replay_command(seed: u64) -> String {
    format!(
        "ECS_ROLL_SEED={seed} cargo test --no-default-features --test it campaign -- --nocapture"
    )
}

/// Parses `N` as the first N seeds, or `A..B` as a range.
fn parse_seeds(seed_range: &str) -> Range<u64> {
    let (first_seed, end_seed) = seed_range.split_once("..").unwrap_or(("0", seed_range));
    let parse_number =
        |seed_text: &str| seed_text.parse().expect("ECS_ROLL_SEEDS must be a count, or FIRST..END");
    parse_number(first_seed)..parse_number(end_seed)
}

/// Returns the hit counts summed over `seeds`, and the error of each failing seed.
fn run_seeds(seeds: Range<u64>) -> (HitCounts, BTreeMap<u64, String>) {
    let (sender, result_receiver) = channel();
    let queue = Arc::new(Mutex::new(seeds.clone()));
    for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
        let (sender, queue) = (sender.clone(), queue.clone());
        std::thread::spawn(move || {
            for seed in std::iter::from_fn(|| queue.lock().unwrap().next()) {
                let mut run = CampaignRun::new(seed, false);
                let check_result = run_catching_panics(&mut run);
                sender.send((seed, check_result, run.hit_counts)).unwrap();
            }
        });
    }
    drop(sender);
    let counter_names = CampaignAction::iter()
        .map(|action| format!("{action:?}"))
        .chain(iter_injectable_faults().map(|fault| format!("{fault:?}")));
    let mut hit_counts: HitCounts = counter_names
        .chain([SKEWED_CLOCK.into(), TWO_CONTROLLERS.into()])
        .map(|name| (name, 0))
        .collect();
    let mut failures: BTreeMap<_, _> = seeds
        .map(|seed| {
            (seed, format!("unfinished: seed {seed} did not finish within {HANG_TIMEOUT:?}"))
        })
        .collect();
    loop {
        match result_receiver.recv_timeout(HANG_TIMEOUT) {
            Ok((seed, check_result, seed_hit_counts)) => {
                seed_hit_counts.into_iter().for_each(|(name, hit_count)| {
                    *hit_counts.entry(name).or_default() += hit_count
                });
                match check_result {
                    Ok(()) => failures.remove(&seed),
                    Err(error) => failures.insert(seed, error),
                };
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                return (hit_counts, failures);
            }
        }
    }
}

#[test]
fn preserves_invariants_under_random_faults_and_commands() {
    if let Ok(seed) = std::env::var("ECS_ROLL_SEED") {
        let mut run = CampaignRun::new(seed.parse().expect("ECS_ROLL_SEED must be a number"), true);
        let check_result = run_catching_panics(&mut run);
        println!("{}", trace::format_trace(&run));
        return check_result.unwrap_or_else(|error| panic!("{error}"));
    }
    let seeds = std::env::var("ECS_ROLL_SEEDS")
        .map_or(DEFAULT_SEEDS, |seed_range| parse_seeds(&seed_range));
    let (hit_counts, failures) = run_seeds(seeds.clone());
    println!("Hits on an unfinished rollout:");
    hit_counts.iter().for_each(|(name, hit_count)| println!("{hit_count:>10}  {name}"));
    let seed_count = seeds.count();
    println!("{} of {seed_count} seeds passed", seed_count - failures.len());
    let failures_by_kind = failures.iter().into_group_map_by(|(_, error)| error.split(':').next());
    let report = failures_by_kind.into_iter().sorted().map(|(failure_kind, failures)| {
        let examples = failures.iter().take(10).map(|(seed, error)| {
            format!("  {}\n    {}", error.trim(), format_replay_command(**seed))
        });
        format!(
            "{}, in {} seeds:\n{}",
            failure_kind.unwrap_or_default(),
            failures.len(),
            examples.format("\n")
        )
    });
    assert!(failures.is_empty(), "\n{}", report.format("\n"));
    let unexercised_actions: Vec<_> =
        hit_counts.iter().filter(|(_, hit_count)| **hit_count == 0).collect();
    assert!(
        unexercised_actions.is_empty() || seed_count < DEFAULT_SEEDS.count(),
        "never exercised during a rollout: {unexercised_actions:?}"
    );
}
