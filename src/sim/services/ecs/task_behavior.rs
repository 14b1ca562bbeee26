//! Decides whether and when a new task fails, from its images and its command.

use std::time::Duration;

use crate::model::{TaskDefinitionSummary, seconds};
use crate::sim::state::{AccountState, ImageBehavior};

/// Assigns `behavior` to every later task whose image name contains `pattern`.
pub fn set_image_behavior(account: &mut AccountState, pattern: &str, behavior: ImageBehavior) {
    set_image_behavior_with_probability(account, pattern, behavior, 1.0);
}

/// Like `set_image_behavior`, but applies with `probability`. The last rule that applies takes
/// precedence.
pub fn set_image_behavior_with_probability(
    account: &mut AccountState,
    pattern: &str,
    behavior: ImageBehavior,
    probability: f64,
) {
    account.images.behavior_rules.push((pattern.to_owned(), behavior, probability));
}

/// Returns a new task's behavior, and the index of the container that it applies to.
pub fn sample_task_behavior(
    account: &mut AccountState,
    summary: &TaskDefinitionSummary,
    images: &[String],
) -> (ImageBehavior, usize) {
    for (index, (container, pushed_image)) in summary.containers.iter().zip(images).enumerate() {
        match sample_image_behavior(account, pushed_image) {
            ImageBehavior::Healthy => {}
            behavior if container.is_essential || behavior == ImageBehavior::PullFailure => {
                return (behavior, index);
            }
            _ => {}
        }
    }
    (
        ImageBehavior::Healthy,
        summary.containers.iter().position(|container| container.is_essential).unwrap_or(0),
    )
}

fn sample_image_behavior(account: &mut AccountState, pushed_image: &str) -> ImageBehavior {
    let mut rules = account.images.behavior_rules.iter().rev();
    let is_applied = |(pattern, _, probability): &&(String, ImageBehavior, f64)| {
        pushed_image.contains(pattern) && account.rng.sample_bool(*probability)
    };
    if let Some((_, behavior, _)) = rules.find(is_applied) {
        behavior.clone()
    } else if pushed_image.contains("nopull")
        || pushed_image.contains("missing")
        || account.images.deleted_images.contains(pushed_image)
    {
        ImageBehavior::PullFailure
    } else if pushed_image.contains("crash") {
        ImageBehavior::Exit { delay: account.rng.sample_duration(account.timings.crash), code: 1 }
    } else if pushed_image.contains("unhealthy") {
        ImageBehavior::Unhealthy { delay: Duration::ZERO }
    } else {
        ImageBehavior::Healthy
    }
}

/// In a one-off task's `command`, `false` and `exit N` set the exit code, and `sleep N` the run
/// time.
pub fn sample_command_behavior(account: &mut AccountState, command: &[String]) -> ImageBehavior {
    let command_line = command.join(" ");
    let words: Vec<&str> =
        command_line.split([' ', ';', '\n']).filter(|word| !word.is_empty()).collect();
    let find_argument = |name: &str| {
        let mut occurrences = words.windows(2).filter(|pair| pair.first() == Some(&name));
        occurrences.find_map(|pair| pair.last()?.parse::<u32>().ok())
    };
    let exit_code =
        find_argument("exit").map_or(words.contains(&"false").into(), |exit_code| exit_code % 256);
    let delay = find_argument("sleep")
        .map_or_else(|| account.rng.sample_duration(account.timings.one_off), seconds);
    ImageBehavior::Exit { delay, code: exit_code as i32 }
}
