//! Summarizes the canary steps of a release for `plan`.

use crate::model::CanaryStep;
use crate::planner::compute_canary_task_count;

/// A `setWeight` step, and the pauses after it.
#[derive(Clone, Debug, PartialEq)]
pub struct CanaryStepPreview {
    pub weight: u32,
    pub tasks: u32,
    /// The canary tasks run in addition to all old tasks, so this is lower than `weight`.
    pub traffic_percent: f64,
    pub pause_seconds: u64,
    pub needs_promote: bool,
}

/// Merges each pause of `steps` into the preceding `setWeight` step. `old_replicas` must not be 0.
pub fn preview_canary_steps(
    steps: &[CanaryStep],
    old_replicas: u32,
    replicas: u32,
) -> Vec<CanaryStepPreview> {
    let build_preview = |weight| {
        let task_count = compute_canary_task_count(weight, replicas);
        let traffic_percent = (f64::from(task_count) * 1000.0
            / (f64::from(task_count) + f64::from(old_replicas)))
        .round()
            / 10.0;
        CanaryStepPreview {
            weight,
            tasks: task_count,
            traffic_percent,
            pause_seconds: 0,
            needs_promote: false,
        }
    };
    let mut previews = Vec::new();
    for step in steps {
        let pause = match *step {
            CanaryStep::SetWeight(weight) => {
                previews.push(build_preview(weight));
                continue;
            }
            CanaryStep::Pause(pause) => pause,
        };
        let mut last_preview = previews.pop().unwrap_or_else(|| build_preview(0));
        last_preview.pause_seconds += pause.map_or(0, |pause| pause.as_secs());
        last_preview.needs_promote |= pause.is_none();
        previews.push(last_preview);
    }
    previews
}
