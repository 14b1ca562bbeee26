//! Reads and validates task definitions: inline, in a file, or as output by the AWS CLI.

use std::path::Path;

use serde_json::Value;

use crate::manifest::ecs_fields::TASK_DEFINITION;
use crate::manifest::error::{Error, ErrorCollector, quote_name};
use crate::manifest::section::{Section, to_string_or_empty};
use crate::manifest::source::files::read_file;
use crate::manifest::source::node::{Node, NodeKind};
use crate::manifest::source::reader::Reader;
use crate::model::{Document, TaskDefinition};

const MAX_CONTAINERS: usize = 10;
const MAX_IGNORED_EXIT_CODES: usize = 50;
const MAX_DEFINITION_KIB: usize = 64;

/// Resolves the `taskDefinition` `field`, which is a file path or an inline map, to its document.
pub fn resolve_definition(reader: &mut Reader, field: &Node) -> Node {
    let document = match field.as_text() {
        Some(path) => load_definition_file(reader, field, path),
        None => unwrap_definition(field),
    };
    reader.errors.collect_error(document).unwrap_or_else(|| field.with_kind(NodeKind::Invalid))
}

fn load_definition_file(
    reader: &mut Reader,
    field: &Node,
    relative_path: &str,
) -> Result<Node, Error> {
    let path = field.location.file.parent().unwrap_or(Path::new("")).join(relative_path);
    if !path.is_file() {
        let hint = if relative_path.starts_with("arn:") || !relative_path.contains('.') {
            "specify a file path, not a family or an ARN; `ecs-roll import` writes one for a live service"
        } else {
            "the path is relative to the manifest"
        };
        // A value with a newline or a brace is a quoted document rather than a path. It may contain
        // secrets, so the error omits it.
        let is_document = relative_path.contains(['\n', '{']);
        let path_description =
            if is_document { "at this path".into() } else { quote_name(&path.to_string_lossy()) };
        return Err(Error::new(format!("task definition file {path_description} does not exist"))
            .with_location(&field.location)
            .with_hint(hint));
    }
    let canonical_path = reader.canonicalize_path(&path);
    if let Some(cached_definition) = reader.definitions.get(&canonical_path) {
        return cached_definition.clone();
    }
    let document = parse_definition_file(reader, &path);
    reader.definitions.insert(canonical_path, document.clone());
    document
}

fn parse_definition_file(reader: &mut Reader, path: &Path) -> Result<Node, Error> {
    let file_text = read_file(path)?;
    let parsed_documents = reader.parse_text(path, &file_text);
    // Checked before `parsed_documents.errors`, which would otherwise list every YAML tag of the template.
    parsed_documents.documents.iter().try_for_each(reject_cloudformation_template)?;
    reader.errors.merge_errors(parsed_documents.errors);
    match &parsed_documents.documents[..] {
        [] => Err(Error::new("is empty; expected a task definition").with_file(path)),
        [document] => unwrap_definition(&reader.expand_placeholders(document)),
        [.., invalid_document] if invalid_document.is_invalid() => Ok(invalid_document.clone()),
        [_, second_document, ..] => {
            Err(Error::new("a task definition file must contain one document")
                .with_location(&second_document.location))
        }
    }
}

pub fn reject_cloudformation_template(document: &Node) -> Result<(), Error> {
    match document.get("AWSTemplateFormatVersion").or(document.get("Resources")) {
        None => Ok(()),
        Some(_) => Err(Error::new("this is a CloudFormation template").with_location(&document.location).with_hint(
            "`ecs-roll import` writes a manifest and a task definition for the deployed service",
        )),
    }
}

/// Removes the wrapper of `aws ecs describe-task-definition`, in which `tags` is a sibling of
/// `taskDefinition`.
fn unwrap_definition(document: &Node) -> Result<Node, Error> {
    if matches!(document.kind, NodeKind::List(_)) {
        return Err(Error::new("a task definition must be a map, not a list")
            .with_location(&document.location)
            .with_hint(
                "move the list of containers to `containerDefinitions`, \
                 at the same level as `family`",
            ));
    }
    let Some(definition) = document.get("taskDefinition").filter(|definition| definition.is_map())
    else {
        return Ok(document.without_field("$schema"));
    };
    let siblings = document
        .without_field("taskDefinition")
        .without_field("ResponseMetadata")
        .without_field("$schema");
    let has_empty_tags = siblings.get("tags").is_some_and(|tags| {
        tags.is_null() || matches!(&tags.kind, NodeKind::List(tags) if tags.is_empty())
    });
    let siblings = if has_empty_tags { siblings.without_field("tags") } else { siblings };
    match siblings.as_entries().iter().find(|(field_name, _)| definition.get(field_name).is_some())
    {
        None => Ok(definition.merge_over(&siblings)),
        Some((field_name, field_node)) => Err(Error::new(format!(
            "{} is set both inside and outside `taskDefinition`",
            quote_name(field_name)
        ))
        .with_location(&field_node.location)),
    }
}

/// Returns `None` if a field has a type error, so that no other check uses an incomplete
/// definition.
pub fn read_definition(
    definition_node: &Node,
    errors: &mut ErrorCollector,
) -> Option<TaskDefinition> {
    let mut section = Section::from_node(definition_node, "", &TASK_DEFINITION, errors);
    let containers = section.get_list("containerDefinitions");
    let container_count = containers.len();
    if containers.iter().all(|container| container["essential"] == false) {
        section.reject_field(
            "containerDefinitions",
            "has no essential container",
            "set `essential: true` on at least one container",
        );
    }
    section.check_max_length(MAX_CONTAINERS, "containerDefinitions");
    section.reject_duplicates("containerDefinitions", |container| {
        to_string_or_empty(&container["name"])
    });
    for index in 0..container_count {
        check_container_limits(&mut section, &format!("containerDefinitions[{index}]"));
        check_port_mappings(&mut section, &format!("containerDefinitions[{index}].portMappings"));
        section
            .reject_duplicates(&format!("containerDefinitions[{index}].environment"), |variable| {
                to_string_or_empty(&variable["name"])
            });
    }
    let byte_count = serde_json::to_vec(section.get_valid_fields()).map_or(0, |json| json.len());
    if byte_count > MAX_DEFINITION_KIB << 10 {
        let message = format!(
            "the task definition is {byte_count} bytes, above ECS's limit of {MAX_DEFINITION_KIB} KiB"
        );
        let hint = "move long values to `environmentFiles` or `secrets`";
        section.errors.add_error(
            Error::new(message).with_location(&definition_node.location).with_hint(hint),
        );
    }
    section.is_valid().then(|| TaskDefinition(Document(section.into_valid_fields())))
}

fn check_container_limits(section: &mut Section, container_path: &str) {
    section.check_max_length(
        MAX_IGNORED_EXIT_CODES,
        &format!("{container_path}.restartPolicy.ignoredExitCodes"),
    );
    let reservation_path = format!("{container_path}.memoryReservation");
    if let Some(reservation_mib) = section.get_u32(&reservation_path)
        && let Some(memory_mib) = section.get_u32(&format!("{container_path}.memory"))
        && (1..reservation_mib).contains(&memory_mib)
    {
        let message =
            format!("is {reservation_mib}, which exceeds the container's `memory`, {memory_mib}");
        section.reject_field(
            &reservation_path,
            &message,
            "decrease `memoryReservation`, or increase `memory`",
        );
    }
}

fn check_port_mappings(section: &mut Section, list_path: &str) {
    let has_no_port = |port_mapping: &Value| {
        port_mapping.get("containerPort").or(port_mapping.get("containerPortRange")).is_none()
    };
    if let Some(index) = section.get_list(list_path).iter().position(has_no_port) {
        section.reject_field(
            &format!("{list_path}[{index}].containerPort"),
            "is missing",
            "set `containerPort` or `containerPortRange`",
        );
    }
}
