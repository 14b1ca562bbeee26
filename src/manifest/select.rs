//! Applies `--only`, `-l` and `--image` to the loaded services.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::error::{Error, ErrorCollector, quote_name};
use super::image::check_image_reference;
use super::kinds::service::DeclaredService;
use super::location::escape_unprintable;
use super::source::options::LoadOptions;
use crate::model::{ClusterName, ContainerName, ServiceKey, ServiceName, get_image_repository};

/// Finds a service by `cluster/name`, or by `name` alone if that is unambiguous.
pub struct ServiceIndex(BTreeMap<ServiceName, BTreeSet<ClusterName>>);

impl ServiceIndex {
    pub fn from_services(services: &[DeclaredService]) -> ServiceIndex {
        let mut clusters_by_name = BTreeMap::<_, BTreeSet<_>>::new();
        for key in services.iter().map(|service| &service.spec.key) {
            clusters_by_name.entry(key.name.clone()).or_default().insert(key.cluster.clone());
        }
        ServiceIndex(clusters_by_name)
    }

    /// If `reference` has no cluster, `preferred_cluster` is searched first.
    pub fn find_service(
        &self,
        reference: &str,
        preferred_cluster: Option<&str>,
    ) -> Result<ServiceKey, Error> {
        let (cluster, name) = reference
            .split_once('/')
            .map_or((None, reference), |(cluster, name)| (Some(cluster), name));
        let build_unknown_error =
            || Error::new(format!("no manifest declares the service {}", quote_name(reference)));
        let clusters = self.0.get(name).ok_or_else(|| {
            build_unknown_error()
                .with_hint(format!(
                    "add the path of the manifest of {} to the arguments",
                    quote_name(reference)
                ))
                .with_suggestion(name, self.0.keys().map(ServiceName::as_str))
        })?;
        let format_hint = || {
            let qualified_names =
                clusters.iter().map(|cluster| format!("{cluster}/{name}")).join(" or ");
            format!("write {qualified_names}")
        };
        let preferred_cluster =
            preferred_cluster.filter(|preferred_cluster| clusters.contains(*preferred_cluster));
        let only_cluster = clusters.iter().exactly_one().ok().map(ClusterName::as_str);
        match cluster.or(preferred_cluster).or(only_cluster) {
            Some(cluster) if clusters.contains(cluster) => Ok(ServiceKey::new(cluster, name)),
            Some(_) => Err(build_unknown_error().with_hint(format_hint())),
            None => {
                let message = format!("{} is in more than one cluster", quote_name(name));
                Err(Error::new(message).with_hint(format_hint()))
            }
        }
    }
}

/// Retains the services that `--only` and `-l` select, and applies `--image` to them.
pub fn apply_selection(
    services: &mut Vec<DeclaredService>,
    service_index: &ServiceIndex,
    options: &LoadOptions,
    errors: &mut ErrorCollector,
) {
    let lookup_results = options.only.iter().map(|name| {
        service_index.find_service(name, None).map_err(|error| prefix_with_flag("--only", error))
    });
    let selected_keys: BTreeSet<_> =
        lookup_results.filter_map(|key| errors.collect_error(key)).collect();
    services.retain(|service| options.only.is_empty() || selected_keys.contains(&service.spec.key));
    if services.is_empty() {
        return;
    }
    services.retain(|service| {
        options.labels.iter().all(|(key, value)| service.spec.labels.get(key) == Some(value))
    });
    if services.is_empty() {
        let labels = options.labels.iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let scope = if selected_keys.is_empty() { "" } else { " selected by --only" };
        let error =
            Error::new(format!("-l: no service{scope} has the labels {}", quote_name(&labels)));
        return errors.add_error(error.with_hint("labels are set in `metadata.labels`"));
    }
    set_images(services, service_index, &options.images, errors);
}

fn prefix_with_flag(flag: &str, error: Error) -> Error {
    Error { message: format!("{flag}: {}", error.message), ..error }
}

/// One `--image [SERVICE/]CONTAINER=IMAGE`.
struct ImageFlag<'a> {
    service: Option<ServiceKey>,
    container: &'a str,
    image: &'a str,
}

impl<'a> ImageFlag<'a> {
    fn parse(flag: &'a str, service_index: &ServiceIndex) -> Result<ImageFlag<'a>, Error> {
        let (target, image) = flag.split_once('=').ok_or_else(|| {
            Error::new(format!("{} does not specify a container", quote_name(flag)))
                .with_hint("write [SERVICE/]CONTAINER=IMAGE")
        })?;
        if let Err(rule) = check_image_reference(image) {
            let error = Error::new(format!("{} is not a valid image reference", quote_name(image)));
            return Err(error.with_hint(format!(
                "{rule}\nif a variable supplies the image or its tag, check that it is set"
            )));
        }
        let (service, container) = match target.rsplit_once('/') {
            Some((service, container)) => {
                (Some(service_index.find_service(service, None)?), container)
            }
            None => (None, target),
        };
        Ok(ImageFlag { service, container, image })
    }

    fn is_for_service(&self, service: &DeclaredService) -> bool {
        self.service.as_ref().is_none_or(|key| *key == service.spec.key)
    }

    fn has_conflict_with(&self, other_flag: &ImageFlag) -> bool {
        self.service == other_flag.service
            && self.container == other_flag.container
            && self.image != other_flag.image
    }

    /// Checks that the flag matches a container, and that all matched containers use one
    /// repository. Otherwise the flag could set the image of an unrelated application.
    fn check_matches(&self, services: &[DeclaredService]) -> Result<(), Error> {
        let target_services = services.iter().filter(|service| self.is_for_service(service));
        let containers = target_services
            .flat_map(|service| service.spec.task_definition.to_summary().containers)
            .collect_vec();
        let matched_containers =
            containers.iter().filter(|container| &*container.name == self.container);
        let repositories = matched_containers
            .map(|container| get_image_repository(&container.image))
            .unique()
            .collect_vec();
        let quoted_container_name = quote_name(self.container);
        match (&repositories[..], &self.service) {
            ([_], _) => Ok(()),
            ([], Some(key)) if containers.is_empty() => {
                Err(Error::new(format!("{key} is excluded by --only or -l")))
            }
            ([], service) => {
                let scope =
                    service.as_ref().map_or("any selected service".into(), ServiceKey::to_string);
                let container_names =
                    containers.iter().map(|container| &container.name).unique().take(10).join(", ");
                Err(Error::new(format!("there is no container {quoted_container_name} in {scope}"))
                    .with_hint(format!("the containers are {container_names}")))
            }
            ([first_repository, second_repository, ..], _) => {
                let message = format!(
                    "the containers named {quoted_container_name} run different repositories, such as {} and {}",
                    quote_name(first_repository),
                    quote_name(second_repository)
                );
                Err(Error::new(message).with_hint(format!(
                    "specify the service: SERVICE/{}=IMAGE",
                    escape_unprintable(self.container)
                )))
            }
        }
    }
}

fn set_images(
    services: &mut [DeclaredService],
    service_index: &ServiceIndex,
    arguments: &[String],
    errors: &mut ErrorCollector,
) {
    let mut flags: Vec<ImageFlag> = Vec::new();
    for argument in arguments {
        let flag = ImageFlag::parse(argument, service_index).and_then(|flag| {
            flag.check_matches(services)?;
            if let Some(earlier_flag) =
                flags.iter().find(|earlier_flag| earlier_flag.has_conflict_with(&flag))
            {
                return Err(Error::new(format!(
                    "container {} has two different images: {} and {}",
                    quote_name(flag.container),
                    quote_name(earlier_flag.image),
                    quote_name(flag.image)
                )));
            }
            Ok(flag)
        });
        flags
            .extend(errors.collect_error(flag.map_err(|error| prefix_with_flag("--image", error))));
    }
    // Sorts flags with a service last, so that they take precedence.
    flags.sort_by_key(|flag| flag.service.is_some());
    for service in services {
        let service_flags = flags.iter().filter(|flag| flag.is_for_service(service));
        let images: BTreeMap<ContainerName, String> =
            service_flags.map(|flag| (flag.container.into(), flag.image.into())).collect();
        if !images.is_empty() {
            service.spec.task_definition = service.spec.task_definition.with_images(&images);
            if let Some(source) = &mut service.source
                && let Some(unmerged_spec) = &mut source.spec_by_replacement
            {
                unmerged_spec.task_definition = unmerged_spec.task_definition.with_images(&images);
            }
        }
    }
}

/// Runs after `--image` is applied, because a file may contain a dummy value such as `<IMAGE>` for
/// the flag to replace.
pub fn check_images(service: &DeclaredService, errors: &mut ErrorCollector) {
    for (index, container) in service.spec.task_definition.list_containers().enumerate() {
        if let Some(image) = container["image"].as_str()
            && let Err(rule) = check_image_reference(image)
        {
            let path = format!("containerDefinitions[{index}].image");
            let error = Error::new(format!(
                "`{path}` is {}, which is not a valid image reference",
                quote_name(image)
            ));
            let hint = format!(
                "{rule}\noverride the value with --image; \
                 if a placeholder supplies it, check that the value is not empty"
            );
            errors.add_error(
                error
                    .with_location(
                        service.spec_node.find_location(&format!("taskDefinition.{path}")),
                    )
                    .with_hint(hint),
            );
        }
    }
}
