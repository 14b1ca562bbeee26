//! Detects a task definition that no container instance can run.

use crate::model::Diagnostic;
use crate::planner::input::PlanningInput;

/// The number of consecutive constraint mismatches that is treated as permanent.
const MISMATCH_THRESHOLD: u32 = 3;

/// Returns an error after `MISMATCH_THRESHOLD` consecutive mismatches, unless a task of the same
/// revision exists, which shows that some container instance matches.
pub fn detect_constraint_mismatch(input: &PlanningInput) -> Option<Diagnostic> {
    let mismatch = input.observations.latest_constraint_mismatch.as_ref()?;
    (input.observations.constraint_mismatch_count >= MISMATCH_THRESHOLD && !mismatch.has_revision_tasks).then(|| {
        Diagnostic::new(format!("no container instance can run the task: {}", mismatch.reason)).with_hint(
            "compare the task definition's requiresAttributes and the placement constraints with \
             the instances' attributes",
        )
    })
}
