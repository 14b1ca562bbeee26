//! Merges the containers of `Defaults` into a service's containers, by name.

use std::collections::{HashMap, HashSet};

use crate::manifest::error::{Error, ErrorCollector};
use crate::manifest::source::node::{Node, NodeKind, SizeBudget};

/// The container fields that merge by variable name. They share a namespace, because ECS rejects a
/// name that is in both.
const VARIABLE_LISTS: [&str; 2] = ["environment", "secrets"];

/// Merges each item of `containers` over the item of the same name in each of `default_lists`,
/// which are in ascending order of precedence. Keeps the order and the number of `containers`.
pub fn merge_containers(
    containers: &Node,
    default_lists: &[&Node],
    size_budget: &mut SizeBudget,
) -> Result<Node, Error> {
    let mut defaults_by_name = HashMap::<&str, Node>::new();
    for container in default_lists.iter().flat_map(|container_list| container_list.as_items()) {
        let Some(name) = get_name(container) else { continue };
        let merged_container = merge_container(container, defaults_by_name.get(name), size_budget)?;
        defaults_by_name.insert(name, merged_container);
    }
    let merged_containers = containers.as_items().iter().map(|container| {
        let base_container = get_name(container).and_then(|name| defaults_by_name.get(name));
        merge_container(container, base_container, size_budget)
    });
    Ok(containers.with_kind(NodeKind::List(merged_containers.collect::<Result<_, _>>()?)))
}

/// Reports each container of a `Defaults` document that `merge_containers` could not match.
pub fn check_default_names(containers: &Node, errors: &mut ErrorCollector) {
    let mut seen_names = HashSet::new();
    for (index, container) in containers.as_items().iter().enumerate() {
        let name =
            container.get("name").filter(|name| !name.is_null() && name.as_text() != Some(""));
        let message = match name.map(Node::as_text) {
            None if container.is_map() => "has no `name`",
            Some(Some(name)) if !seen_names.insert(name) => {
                "repeats the `name` of an earlier container"
            }
            _ => continue,
        };
        errors.add_error(
            Error::new(format!("`containerDefinitions[{index}]` {message}"))
                .with_location(&container.location)
                .with_hint(
                    "a default container merges into the service's container of the same name",
                ),
        );
    }
}

fn merge_container(
    container: &Node,
    base_container: Option<&Node>,
    size_budget: &mut SizeBudget,
) -> Result<Node, Error> {
    let Some(mut base_container) = base_container.cloned() else { return Ok(container.clone()) };
    size_budget.consume_bytes(base_container.size)?;
    // The options of one log driver are invalid for another.
    if let (Some(driver), Some(base_driver)) =
        (get_log_driver(container), get_log_driver(&base_container))
        && !driver.eq_ignore_ascii_case(base_driver)
    {
        base_container = base_container.without_field("logConfiguration");
    }
    let container_variables =
        VARIABLE_LISTS.iter().filter_map(|list_name| container.get(list_name));
    let container_variable_names: HashSet<_> =
        container_variables.flat_map(Node::as_items).filter_map(get_name).collect();
    let mut merged_container = container.merge_over(&base_container);
    for list_name in VARIABLE_LISTS {
        let Some(base_list) =
            base_container.get(list_name).filter(|node| !node.as_items().is_empty())
        else {
            continue;
        };
        let container_list = container.get(list_name);
        // `[]` and null cancel the default list.
        if container_list.is_some_and(|node| node.as_items().is_empty()) {
            continue;
        }
        let inherited_variables = base_list.as_items().iter().filter(|variable| {
            get_name(variable).is_none_or(|name| !container_variable_names.contains(name))
        });
        let variables =
            container_list.into_iter().flat_map(Node::as_items).chain(inherited_variables);
        let variables = container_list
            .unwrap_or(base_list)
            .with_kind(NodeKind::List(variables.cloned().collect()));
        merged_container = if variables.as_items().is_empty() {
            merged_container.without_field(list_name)
        } else {
            merged_container.with_field(list_name, variables)
        };
    }
    Ok(merged_container)
}

fn get_name(named_node: &Node) -> Option<&str> {
    named_node.get("name")?.as_text()
}

fn get_log_driver(container: &Node) -> Option<&str> {
    container.find_path("logConfiguration.logDriver")?.as_text()
}
