//! Orders the services of one `apply` for submission.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::intent::ServiceIntent;
use crate::model::ServiceKey;

/// Sorts `intents` so that dependencies precede their dependents, and then by replica count,
/// descending.
pub fn sort_for_submission(intents: &mut [ServiceIntent]) {
    let depths = compute_dependency_depths(intents);
    intents.sort_by_cached_key(|intent| {
        let key = &intent.spec.key;
        (depths.get(key).copied(), Reverse(intent.get_desired_replicas()), key.clone())
    });
}

/// Computes the length of the longest `dependsOn` chain from each service. Manifest validation has
/// rejected cycles.
fn compute_dependency_depths(intents: &[ServiceIntent]) -> BTreeMap<ServiceKey, usize> {
    let mut depths: BTreeMap<ServiceKey, usize> =
        intents.iter().map(|intent| (intent.spec.key.clone(), 0)).collect();
    for _ in intents {
        let mut has_changed = false;
        for ServiceIntent { spec, .. } in intents {
            let depth = spec
                .policy
                .depends_on
                .iter()
                .filter_map(|key| depths.get(key))
                .map(|depth| depth + 1)
                .max()
                .unwrap_or(0);
            has_changed |= depths.insert(spec.key.clone(), depth) != Some(depth);
        }
        if !has_changed {
            break;
        }
    }
    depths
}
