//! Reads `Defaults` manifests, and merges them under a service's manifest.

use std::borrow::Cow;

use itertools::Itertools;

use super::default_containers::{check_default_names, merge_containers};
use super::task_definition;
use crate::manifest::coerce::{Coercer, FieldPath};
use crate::manifest::ecs_fields::TASK_DEFINITION;
use crate::manifest::error::Error;
use crate::manifest::fields::{self, ManifestKind};
use crate::manifest::section::{Section, to_string_or_empty};
use crate::manifest::source::node::{NODE_BYTES, Node, SizeBudget};
use crate::manifest::source::reader::Reader;
use crate::model::Labels;

/// Pairs of fields: a layer that sets the first removes the second from the layers below it.
const MUTUALLY_EXCLUSIVE_FIELDS: [(&str, &str); 2] =
    [("launchType", "capacityProviderStrategy"), ("capacityProviderStrategy", "launchType")];

const CONTAINERS_PATH: &str = "taskDefinition.containerDefinitions";

/// The labels and `spec` of one `Service` or `Defaults` manifest, with `taskDefinition` resolved to
/// its document.
#[derive(Clone)]
pub struct Layer {
    pub labels: Labels,
    pub spec: Node,
    has_definition_file: bool,
}

impl Layer {
    pub fn read_document(
        reader: &mut Reader,
        kind: ManifestKind,
        document: &Node,
    ) -> Option<Layer> {
        let envelope =
            Section::from_node(document, "", &kind.build_envelope_type(), &mut reader.errors);
        let labels = parse_labels(envelope.get("metadata.labels"));
        let spec = document.get("spec").filter(|spec| !spec.is_null())?;
        let definition_node =
            spec.get("taskDefinition").filter(|definition_node| !definition_node.is_null());
        let resolved_spec = definition_node.map(|definition_node| {
            spec.with_field(
                "taskDefinition",
                task_definition::resolve_definition(reader, definition_node),
            )
        });
        Some(Layer {
            labels,
            spec: resolved_spec.unwrap_or_else(|| spec.clone()),
            has_definition_file: definition_node
                .is_some_and(|definition_node| definition_node.as_text().is_some()),
        })
    }

    fn estimate_size(&self) -> usize {
        let label_sizes =
            self.labels.iter().map(|(key, value)| NODE_BYTES + key.len() + value.len());
        self.spec.size + label_sizes.sum::<usize>()
    }

    fn merge_over(&self, base_layer: &Layer) -> Layer {
        let mut base_spec = base_layer.spec.clone();
        for (set_field, removed_field) in MUTUALLY_EXCLUSIVE_FIELDS {
            if self.spec.get(set_field).is_some_and(|field_node| !field_node.is_null()) {
                base_spec = base_spec.without_field(removed_field);
            }
        }
        // A file path replaces another file path, like any other scalar.
        if self.has_definition_file && base_layer.has_definition_file {
            base_spec = base_spec.without_field("taskDefinition");
        }
        Layer {
            labels: base_layer.labels.clone().into_iter().chain(self.labels.clone()).collect(),
            spec: self.spec.merge_over(&base_spec),
            has_definition_file: self.has_definition_file || base_layer.has_definition_file,
        }
    }
}

/// Every `Defaults` manifest, in ascending order of precedence.
#[derive(Default)]
pub struct Defaults(Vec<DefaultsDocument>);

/// A layer for the services that have every label of `selector`.
struct DefaultsDocument {
    /// The identifier for `ServiceSource::defaults`.
    id: String,
    selector: Labels,
    layer: Layer,
}

impl Defaults {
    pub fn add_document(&mut self, reader: &mut Reader, id: &str, document: &Node) {
        let Some(mut layer) = Layer::read_document(reader, ManifestKind::Defaults, document) else {
            return;
        };
        layer.spec = layer.spec.without_field("selector");
        // Validates the document here too, because it may match no service.
        let mut coercer = Coercer { errors: &mut reader.errors, is_partial: true };
        coercer.coerce_value(
            &layer.spec,
            ManifestKind::Defaults.get_spec_type(),
            &FieldPath::Root("spec"),
        );
        if let Some(definition) = layer.spec.get("taskDefinition").filter(|node| !node.is_null()) {
            coercer.coerce_value(definition, &TASK_DEFINITION, &FieldPath::Root(""));
        }
        if let Some(containers) = layer.spec.find_path(CONTAINERS_PATH) {
            check_default_names(containers, coercer.errors);
        }
        if let Some(selector) =
            read_selector(&mut coercer, document).filter(|_| layer.spec.is_map())
        {
            let index = self
                .0
                .partition_point(|other_defaults| other_defaults.selector.len() <= selector.len());
            self.0.insert(index, DefaultsDocument { id: id.into(), selector, layer });
        }
    }

    /// The documents whose selector matches the labels in the manifest of `service`. Labels that
    /// come from `Defaults` are not matched.
    fn iter_matching(
        &self,
        service: &Layer,
    ) -> impl DoubleEndedIterator<Item = &DefaultsDocument> + Clone {
        self.0.iter().filter(|defaults| {
            defaults.selector.iter().all(|(key, value)| service.labels.get(key) == Some(value))
        })
    }

    /// The sorted identifiers of the documents that apply to `service`.
    pub fn list_ids(&self, service: &Layer) -> Vec<String> {
        self.iter_matching(service).map(|defaults| defaults.id.clone()).sorted().collect()
    }

    /// Merges the matching documents under `service`, replacing lists entirely.
    /// `merge_default_containers` then merges the container lists.
    pub fn merge_under(
        &self,
        service: &Layer,
        size_budget: &mut SizeBudget,
    ) -> Result<Layer, Error> {
        let mut layers = self
            .iter_matching(service)
            .map(|defaults| Cow::Borrowed(&defaults.layer))
            .collect_vec();
        layers
            .iter()
            .map(Cow::as_ref)
            .chain([service])
            .try_for_each(|layer| size_budget.consume_bytes(layer.estimate_size()))?;
        // Keeps only the task definition file with the highest precedence, and the inline fields of
        // every layer.
        let file_layers = layers.iter_mut().rev().filter(|layer| layer.has_definition_file);
        for replaced_layer in
            file_layers.skip(usize::from(!service.has_definition_file)).map(Cow::to_mut)
        {
            (replaced_layer.spec, replaced_layer.has_definition_file) =
                (replaced_layer.spec.without_field("taskDefinition"), false);
        }
        Ok(merge_layers(service, layers.iter().map(Cow::as_ref)))
    }

    /// The merge that the fingerprints of records without a sync history were computed from: a task
    /// definition file also replaces the inline fields of the layers below it.
    pub fn merge_by_replacement(&self, service: &Layer) -> Layer {
        merge_layers(service, self.iter_matching(service).map(|defaults| &defaults.layer))
    }

    /// Merges into `spec` the container lists that `merge_under` replaced. `spec` is the result of
    /// `merge_under` for `service`. Returns `None` if no list was replaced.
    pub fn merge_default_containers(
        &self,
        service: &Layer,
        spec: &Node,
        size_budget: &mut SizeBudget,
    ) -> Result<Option<Node>, Error> {
        let defaults = self.iter_matching(service).rev().map(|defaults| &defaults.layer);
        let mut container_lists = collect_container_lists([service].into_iter().chain(defaults));
        container_lists.reverse();
        let (Some(definition), Some(containers), [default_lists @ .., _]) =
            (spec.get("taskDefinition"), spec.find_path(CONTAINERS_PATH), &container_lists[..])
        else {
            return Ok(None);
        };
        if default_lists.is_empty() {
            return Ok(None);
        }
        let merged_containers = merge_containers(containers, default_lists, size_budget)?;
        Ok(Some(spec.with_field(
            "taskDefinition",
            definition.with_field("containerDefinitions", merged_containers),
        )))
    }
}

/// `defaults` are in ascending order of precedence.
fn merge_layers<'a>(service: &Layer, defaults: impl Iterator<Item = &'a Layer>) -> Layer {
    let base_layer = defaults.cloned().reduce(|base_layer, layer| layer.merge_over(&base_layer));
    base_layer.map_or_else(|| service.clone(), |base_layer| service.merge_over(&base_layer))
}

/// The container lists of `layers`, which are in descending order of precedence. Skips a task
/// definition file that another replaces, and stops at a null or `[]`, which cancels the rest.
fn collect_container_lists<'a>(layers: impl Iterator<Item = &'a Layer>) -> Vec<&'a Node> {
    let (mut container_lists, mut has_file) = (Vec::new(), false);
    for layer in layers {
        if layer.has_definition_file && std::mem::replace(&mut has_file, true) {
            continue;
        }
        match (layer.spec.get("taskDefinition"), layer.spec.find_path(CONTAINERS_PATH)) {
            (Some(definition), _) if !definition.is_map() => break,
            (_, Some(container_list)) if container_list.as_items().is_empty() => break,
            (_, container_list) => container_lists.extend(container_list),
        }
    }
    container_lists
}

/// Reads `selector`, or `spec.selector` as in Kubernetes. `matchLabels` is optional in both.
fn read_selector(coercer: &mut Coercer, document: &Node) -> Option<Labels> {
    let selector_node = match (document.get("selector"), document.find_path("spec.selector")) {
        (None, None) => return Some(Labels::new()),
        (Some(selector_node), None) | (None, Some(selector_node)) => selector_node,
        (Some(_), Some(duplicate_selector)) => {
            coercer.errors.add_error(
                Error::new("`selector` is defined twice: at the top level and in `spec`")
                    .with_location(&duplicate_selector.location),
            );
            return None;
        }
    };
    let selector_node = selector_node
        .get("matchLabels")
        .filter(|_| selector_node.as_entries().len() == 1)
        .unwrap_or(selector_node);
    Some(parse_labels(&coercer.coerce_value(
        selector_node,
        &fields::build_labels_type(),
        &FieldPath::Root("selector"),
    )?))
}

fn parse_labels(labels_json: &serde_json::Value) -> Labels {
    labels_json
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.clone(), to_string_or_empty(value)))
        .collect()
}
