//! Reads a `Service` manifest into a `ServiceSpec`.

mod create_service;
mod fargate;
mod policy;
mod scheduler;

use self::scheduler::check_scheduler_support;
use super::defaults::{Defaults, Layer};
use super::task_definition;
use crate::manifest::error::{Error, ErrorCollector};
use crate::manifest::fields::ManifestKind;
use crate::manifest::format;
use crate::manifest::location::SourceLocation;
use crate::manifest::provenance::{ServiceSource, hash_manifest};
use crate::manifest::section::Section;
use crate::manifest::source::node::Node;
use crate::manifest::source::reader::Reader;
use crate::model::{Labels, Scheduler, ServiceKey, ServiceSpec};

/// RunTask's limit on the length of `startedBy`.
const MAX_STARTED_BY_LENGTH: usize = 128;

/// A service with a valid name and cluster. Its other fields may be invalid.
pub struct DeclaredService {
    /// Valid only if no error was reported. `resolve_dependencies` sets `policy.depends_on`.
    pub spec: ServiceSpec,
    pub location: SourceLocation,
    /// The manifest's `spec` merged over its defaults, used to locate later errors.
    pub spec_node: Node,
    /// Present if `LoadOptions::needs_sources` is set. `take_source` completes it.
    pub source: Option<ServiceSource>,
}

impl DeclaredService {
    /// Must be called after `dependsOn` is resolved and `--image` is applied.
    pub fn take_source(&mut self) -> Option<(ServiceKey, ServiceSource)> {
        let mut source = self.source.take()?;
        source.spec_by_replacement.take_if(|unmerged_spec| {
            unmerged_spec.policy.depends_on.clone_from(&self.spec.policy.depends_on);
            *unmerged_spec == self.spec
        });
        Some((self.spec.key.clone(), source))
    }
}

pub fn read_service(
    reader: &mut Reader,
    document: &Node,
    defaults: &Defaults,
) -> Option<DeclaredService> {
    let service_layer = Layer::read_document(reader, ManifestKind::Service, document)?;
    let Layer { labels, spec: unmerged_spec, .. } = reader
        .errors
        .collect_error(defaults.merge_under(&service_layer, &mut reader.size_budget))?;
    let merged_layer =
        defaults.merge_default_containers(&service_layer, &unmerged_spec, &mut reader.size_budget);
    let merged_layer = reader.errors.collect_error(merged_layer)?;
    let source = reader.options.needs_sources.then(|| ServiceSource {
        manifest_hash: hash_manifest(document, &service_layer.spec),
        defaults: defaults.list_ids(&service_layer),
        spec_by_replacement: {
            let (replaced_spec, mut errors) =
                (defaults.merge_by_replacement(&service_layer).spec, ErrorCollector::default());
            let service = read_spec(document, labels.clone(), replaced_spec, &mut errors);
            service.filter(|_| errors.is_empty()).map(|service| service.spec)
        },
    });
    let service =
        read_spec(document, labels, merged_layer.unwrap_or(unmerged_spec), &mut reader.errors)?;
    Some(DeclaredService { source, ..service })
}

/// `spec_node` is the `spec` of `document`, merged over its defaults.
fn read_spec(
    document: &Node,
    labels: Labels,
    spec_node: Node,
    errors: &mut ErrorCollector,
) -> Option<DeclaredService> {
    let definition_node = spec_node.get("taskDefinition").filter(|node| !node.is_null());
    let task_definition =
        definition_node.and_then(|node| task_definition::read_definition(node, errors));
    let mut section =
        Section::from_node(&spec_node, "spec", ManifestKind::Service.get_spec_type(), errors);
    let scheduler = serde_json::from_value(section.get("scheduler").clone()).ok();
    let fields =
        create_service::read_service_fields(&mut section, scheduler, task_definition.as_ref());
    let policy = policy::read_policy(&mut section, task_definition.as_ref());
    if let Some(scheduler) = scheduler {
        check_scheduler_support(&mut section, scheduler, &fields, &policy);
    }

    let name_node = document.find_path("metadata.name")?;
    let key = ServiceKey::new(
        section.get("cluster").as_str()?,
        name_node.as_text().filter(|name| (format::NAME.is_valid)(name))?,
    );
    let calls_run_task = scheduler == Some(Scheduler::Direct) || !policy.pre_deploy.is_empty();
    let excess_length = key.format_one_off_started_by().len().saturating_sub(MAX_STARTED_BY_LENGTH);
    if calls_run_task && excess_length > 0 {
        let message = format!(
            "`metadata.name` is {} characters, but must be at most {} characters",
            key.name.len(),
            key.name.len() - excess_length
        );
        let hint = "the name is part of each task's `startedBy`, whose length ECS limits";
        section
            .errors
            .add_error(Error::new(message).with_location(&name_node.location).with_hint(hint));
    }
    let spec = ServiceSpec {
        key,
        labels,
        scheduler: scheduler.unwrap_or(Scheduler::Native),
        replicas: section.get_u32("replicas"),
        task_definition: task_definition.unwrap_or_default(),
        fields,
        policy,
    };
    Some(DeclaredService { spec, location: name_node.location.clone(), spec_node, source: None })
}
