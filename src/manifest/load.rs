//! Loads the manifests that `LoadOptions` selects, and returns valid specs or all errors.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::coerce::{Coercer, FieldPath};
use super::dependencies;
use super::error::{Error, Errors};
use super::field_type::FieldType;
use super::fields::{self, ManifestKind};
use super::kinds::account;
use super::kinds::defaults::Defaults;
use super::kinds::service::{self, DeclaredService};
use super::kinds::task_definition;
use super::provenance::{ServiceSource, format_defaults_id};
use super::select::{self, ServiceIndex};
use super::source::files;
use super::source::node::{Node, NodeKind};
use super::source::options::LoadOptions;
use super::source::placeholder::Env;
use super::source::reader::Reader;
use super::source::truncation::check_not_truncated;
use crate::model::{AccountSpec, ServiceKey, ServiceSpec};

/// A file with none of these keys is not a manifest.
const MANIFEST_MARKER_KEYS: [&str; 3] = ["apiVersion", "kind", "spec"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifests {
    pub account: AccountSpec,
    /// The selected services, sorted by cluster and then name.
    pub services: Vec<ServiceSpec>,
    /// Every service that has a manifest, selected or not, in the same order.
    pub declared_keys: Vec<ServiceKey>,
    /// One entry for each of `services` if `LoadOptions::needs_sources` is set; otherwise empty.
    pub sources: BTreeMap<ServiceKey, ServiceSource>,
}

/// Loads manifests from `file_text`, with no environment variables set.
pub fn parse_manifests(file_text: &str) -> Result<Manifests, Errors> {
    let env = Env::Variables(Default::default());
    load_manifests(&LoadOptions {
        paths: vec!["-".into()],
        stdin: Some(file_text.into()),
        env,
        needs_sources: true,
        ..LoadOptions::default()
    })
}

pub fn load_manifests(options: &LoadOptions) -> Result<Manifests, Errors> {
    let mut reader = Reader::new(options);
    let mut documents = DocumentSet::default();
    for path in &options.values_paths {
        read_values_file(&mut reader, path);
        documents.file_roles.insert(reader.canonicalize_path(path), FileRole::Values);
    }
    let paths_without_manifests: Vec<_> =
        options.paths.iter().filter(|path| !documents.add_path(&mut reader, path)).collect();

    let mut services = documents.read_services(&mut reader);
    let account = documents.read_account(&mut reader);
    for path in paths_without_manifests {
        reject_unused_path(&mut reader, &documents, path);
    }
    reader.check_symlinks_unchanged();

    let mut errors = reader.errors;
    let service_index = ServiceIndex::from_services(&services);
    dependencies::resolve_dependencies(
        &mut services,
        &service_index,
        !documents.is_incomplete,
        &mut errors,
    );
    let declared_keys = services.iter().map(|service| service.spec.key.clone()).collect();
    if errors.is_empty() && services.is_empty() && !options.allows_no_services {
        errors.add_error(
            Error::new("the manifests declare no Service")
                .with_hint("add a document with `kind: Service`"),
        );
    }
    // `--only`, `-l` and `--image` can be validated only if every service was loaded.
    if errors.is_empty() {
        select::apply_selection(&mut services, &service_index, options, &mut errors);
    }
    if errors.is_empty() || options.images.is_empty() {
        services.iter().for_each(|service| select::check_images(service, &mut errors));
    }
    let sources = services.iter_mut().filter_map(DeclaredService::take_source).collect();
    errors.into_result(Manifests {
        account,
        services: services.into_iter().map(|service| service.spec).collect(),
        declared_keys,
        sources,
    })
}

fn read_values_file(reader: &mut Reader, path: &Path) {
    let file_text = reader.read_text(path);
    let Some(file_text) = reader.errors.collect_error(file_text) else {
        return reader.values.mark_incomplete();
    };
    let parsed_documents = reader.parse_text(path, &file_text);
    reader.errors.merge_errors(parsed_documents.errors);
    for document in &parsed_documents.documents {
        reader.errors.collect_error(reader.values.add_document(document));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FileRole {
    /// Includes an unreadable file, because it may contain manifests.
    Manifests,
    Values,
    Other,
}

/// The documents of every path, grouped by kind, with their placeholders replaced.
#[derive(Default)]
struct DocumentSet {
    /// Keyed by canonical path, so that a file with several paths is read once.
    file_roles: HashMap<PathBuf, FileRole>,
    services: Vec<Node>,
    accounts: Vec<Node>,
    /// Each document with its identifier for `ServiceSource::defaults`.
    defaults: Vec<(String, Node)>,
    /// A file or document that may declare a service failed to load before its name was read.
    is_incomplete: bool,
}

impl DocumentSet {
    /// Adds the documents under `path`, and returns whether it contains a manifest.
    fn add_path(&mut self, reader: &mut Reader, path: &Path) -> bool {
        let is_directory = !files::is_stdin(path) && path.is_dir();
        let files = if is_directory {
            files::find_data_files(path, &mut reader.errors)
        } else {
            vec![path.into()]
        };
        let mut has_manifests = false;
        for file in files {
            let canonical_path = reader.canonicalize_path(&file);
            let file_role = match self.file_roles.get(&canonical_path).copied() {
                None => self.add_file(reader, path, &file),
                Some(FileRole::Values)
                    if reader.options.rejects_empty_files && !files::is_stdin(&file) =>
                {
                    // `read_values_file` has already reported an unreadable file.
                    if file.is_file()
                        && let Ok(file_text) = files::read_file(&file)
                    {
                        reader.errors.collect_error(check_not_truncated(&file, &file_text));
                    }
                    FileRole::Values
                }
                Some(file_role) => file_role,
            };
            has_manifests |= file_role == FileRole::Manifests;
            self.file_roles.insert(canonical_path, file_role);
            if reader.has_reached_limit() {
                self.is_incomplete = true;
                return true;
            }
        }
        has_manifests
    }

    /// `root` is the PATH argument that `path` was found under.
    fn add_file(&mut self, reader: &mut Reader, root: &Path, path: &Path) -> FileRole {
        let file_text = reader.read_text(path);
        let Some(file_text) = reader.errors.collect_error(file_text) else {
            self.is_incomplete = true;
            return FileRole::Manifests;
        };
        if !has_marker_key(&file_text) {
            return self.add_other_file(reader, path, &file_text);
        }
        let parsed_documents = reader.parse_text(path, &file_text);
        // JSON has no `---` separator, so several manifests are written as a list.
        let documents =
            parsed_documents.documents.iter().flat_map(|document| match &document.kind {
                NodeKind::List(items) => items,
                _ => std::slice::from_ref(document),
            });
        let can_be_manifest = |document: &Node| {
            document.is_invalid() || document.as_entries().iter().any(|(key, _)| is_marker_key(key))
        };
        if !documents.clone().any(can_be_manifest) {
            return self.add_other_file(reader, path, &file_text);
        }
        documents.for_each(|document| self.add_document(reader, root, document));
        reader.errors.merge_errors(parsed_documents.errors);
        FileRole::Manifests
    }

    fn add_other_file(&mut self, reader: &mut Reader, path: &Path, file_text: &str) -> FileRole {
        if reader.options.rejects_empty_files
            && let Err(error) = check_not_truncated(path, file_text)
        {
            reader.errors.add_error(error);
            self.is_incomplete = true;
            return FileRole::Manifests;
        }
        FileRole::Other
    }

    fn add_document(&mut self, reader: &mut Reader, root: &Path, document: &Node) {
        let kind = document.get("kind").and_then(Node::as_text).and_then(|kind| kind.parse().ok());
        let api_version = document.get("apiVersion").and_then(Node::as_text);
        let is_supported_version = api_version
            .is_none_or(|api_version| api_version.eq_ignore_ascii_case(fields::API_VERSION));
        match kind.filter(|_| is_supported_version) {
            Some(ManifestKind::Service) => self.services.push(reader.expand_placeholders(document)),
            Some(ManifestKind::Account) => self.accounts.push(reader.expand_placeholders(document)),
            Some(ManifestKind::Defaults) => {
                let document = reader.expand_placeholders(document);
                let id = format_defaults_id(root, &document.location.file, &document);
                self.defaults.push((id, document));
            }
            None => {
                self.is_incomplete = true;
                let header = document.filter_fields(|key| matches!(key, "apiVersion" | "kind"));
                let mut coercer = Coercer { errors: &mut reader.errors, is_partial: false };
                coercer.coerce_value(
                    &header,
                    &FieldType::Struct(fields::list_header_fields()),
                    &FieldPath::Root(""),
                );
            }
        }
    }

    /// The result is sorted by cluster and then name.
    fn read_services(&mut self, reader: &mut Reader) -> Vec<DeclaredService> {
        let mut defaults = Defaults::default();
        self.defaults.iter().for_each(|(id, document)| defaults.add_document(reader, id, document));
        let mut services = Vec::new();
        for document in std::mem::take(&mut self.services) {
            let service = (!reader.has_reached_limit())
                .then(|| service::read_service(reader, &document, &defaults))
                .flatten();
            self.is_incomplete |= service.is_none();
            services.extend(service);
        }
        services.sort_by(|left, right| left.spec.key.cmp(&right.spec.key));
        services.dedup_by(|duplicate_service, first_service| {
            let is_duplicate = duplicate_service.spec.key == first_service.spec.key;
            if is_duplicate {
                let error =
                    Error::new(format!("the service {} is declared twice", first_service.spec.key));
                reader.errors.add_error(
                    error.with_location(&duplicate_service.location).with_hint(format!(
                        "the first declaration is at {}",
                        first_service.location
                    )),
                );
            }
            is_duplicate
        });
        services
    }

    fn read_account(&self, reader: &mut Reader) -> AccountSpec {
        let Some((first_account, duplicate_accounts)) = self.accounts.split_first() else {
            return AccountSpec::default();
        };
        for duplicate_account in duplicate_accounts {
            let error = Error::new("only one Account manifest is allowed")
                .with_location(&duplicate_account.location);
            reader.errors.add_error(
                error.with_hint(format!("the first declaration is at {}", first_account.location)),
            );
        }
        account::read_account(first_account, &mut reader.errors)
    }
}

fn is_marker_key(key: &str) -> bool {
    MANIFEST_MARKER_KEYS.iter().any(|marker_key| marker_key.eq_ignore_ascii_case(key.trim()))
}

/// Searches `file_text` without parsing it, so that syntax errors in other tools' files are not
/// reported.
fn has_marker_key(file_text: &str) -> bool {
    let key_candidates =
        file_text.split(':').map(|fragment| fragment.trim_end_matches(['"', '\'', ' ', '\t']));
    key_candidates
        .filter_map(|fragment| {
            fragment.rsplit(|character: char| !character.is_ascii_alphabetic()).next()
        })
        .any(is_marker_key)
}

/// Reports `path`, which contains no manifest, unless it is a task definition or a values file. A
/// shell glob such as `manifests/*` also matches those files.
fn reject_unused_path(reader: &mut Reader, documents: &DocumentSet, path: &Path) {
    let canonical_path = reader.canonicalize_path(path);
    let is_definition = reader
        .definitions
        .range(canonical_path.clone()..)
        .next()
        .is_some_and(|(file, _)| file.starts_with(&canonical_path));
    if is_definition
        || documents.file_roles.get(&canonical_path) == Some(&FileRole::Values)
        || documents.is_incomplete
    {
        return;
    }
    let hint = if path.is_dir() {
        "a manifest is a .yaml, .yml or .json file with `apiVersion: ecs-roll/v1`"
    } else {
        "a manifest starts with `apiVersion: ecs-roll/v1`; \
         a task definition belongs in `spec.taskDefinition`"
    };
    let file_text =
        if path.is_file() { files::read_file(path).unwrap_or_default() } else { String::new() };
    let template_check_result = reader
        .parse_text(path, &file_text)
        .documents
        .iter()
        .try_for_each(task_definition::reject_cloudformation_template);
    reader.errors.add_error(
        template_check_result
            .err()
            .unwrap_or_else(|| Error::new("contains no manifest").with_file(path).with_hint(hint)),
    );
}
