//! Resolves `dependsOn` against all loaded services, and rejects cycles.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::error::{Error, ErrorCollector};
use super::format;
use super::kinds::service::DeclaredService;
use super::select::ServiceIndex;
use crate::model::ServiceKey;

/// `is_complete` is false if an invalid manifest may declare a service that is not in `services`.
/// Unknown names are then not reported.
pub fn resolve_dependencies(
    services: &mut [DeclaredService],
    service_index: &ServiceIndex,
    is_complete: bool,
    errors: &mut ErrorCollector,
) {
    for service in services.iter_mut() {
        for dependency_node in
            service.spec_node.get("dependsOn").map_or(&[][..], |list_node| list_node.as_items())
        {
            let Some(name) =
                dependency_node.as_text().filter(|name| (format::SERVICE.is_valid)(name))
            else {
                continue;
            };
            if errors.is_full() {
                return;
            }
            match service_index.find_service(name, Some(&service.spec.key.cluster)) {
                Ok(key) => service.spec.policy.depends_on.push(key),
                Err(error) if is_complete => {
                    errors.add_error(error.with_location(&dependency_node.location))
                }
                Err(_) => {}
            }
        }
        service.spec.policy.depends_on.sort();
        service.spec.policy.depends_on.dedup();
    }
    reject_cycles(services, errors);
}

/// Depth-first search with an explicit stack, because a dependency chain may have thousands of
/// services.
fn reject_cycles(services: &[DeclaredService], errors: &mut ErrorCollector) {
    let services_by_key: HashMap<&ServiceKey, &DeclaredService> =
        services.iter().map(|service| (&service.spec.key, service)).collect();
    let mut visited_keys = HashSet::new();
    for root_service in services.iter().filter(|service| !service.spec.policy.depends_on.is_empty())
    {
        if !visited_keys.insert(&root_service.spec.key) {
            continue;
        }
        let mut keys_on_stack = HashSet::from([&root_service.spec.key]);
        let mut stack = vec![(root_service, root_service.spec.policy.depends_on.iter())];
        while let Some((service, remaining_dependencies)) = stack.last_mut() {
            let service = *service;
            match remaining_dependencies.next().and_then(|key| services_by_key.get(key)) {
                None => {
                    keys_on_stack.remove(&service.spec.key);
                    stack.pop();
                }
                Some(dependency) if keys_on_stack.contains(&dependency.spec.key) => {
                    let keys = stack.iter().map(|(service, _)| &service.spec.key);
                    let cycle = keys
                        .skip_while(|key| **key != dependency.spec.key)
                        .chain([&dependency.spec.key])
                        .join(" -> ");
                    let error = Error::new(format!("`spec.dependsOn` contains a cycle: {cycle}"));
                    errors.add_error(
                        error
                            .with_location(service.spec_node.find_location("dependsOn"))
                            .with_hint("remove one dependency of the cycle from `spec.dependsOn`"),
                    );
                    break;
                }
                Some(dependency) if visited_keys.insert(&dependency.spec.key) => {
                    keys_on_stack.insert(&dependency.spec.key);
                    stack.push((dependency, dependency.spec.policy.depends_on.iter()));
                }
                Some(_) => {}
            }
        }
    }
}
