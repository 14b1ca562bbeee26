//! The flags that select manifest files and filter their services.

use std::path::PathBuf;

use clap::Args;

use super::error::CommandError;
use super::flags::parse_name;
use crate::manifest::{self, Env, LoadOptions, Manifests};

#[derive(Args)]
pub struct ManifestFlags {
    /// YAML or JSON files, directories to search recursively, or `-` for stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    values: ValuesFlags,
    /// Select only these services
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_name)]
    only: Vec<String>,
    /// Select only the services that have all of these labels
    #[arg(short = 'l', long = "selector", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parse_label)]
    pub labels: Vec<(String, String)>,
    /// Override the image of a container
    #[arg(long = "image", value_name = "[SERVICE/]CONTAINER=IMAGE")]
    images: Vec<String>,
}

#[derive(Args)]
pub struct ValuesFlags {
    /// Resolve `${{ values.… }}` from YAML, JSON or `terraform output -json`. A later file
    /// overrides an earlier one
    #[arg(long = "values", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl ManifestFlags {
    pub fn load_manifests(&self) -> Result<Manifests, CommandError> {
        Ok(manifest::load_manifests(&self.to_load_options())?)
    }

    pub fn to_load_options(&self) -> LoadOptions {
        LoadOptions {
            paths: self.paths.clone(),
            values_paths: self.values.files.clone(),
            images: self.images.clone(),
            only: self.only.clone(),
            labels: self.labels.clone(),
            env: Env::from_process(),
            ..LoadOptions::default()
        }
    }
}

fn parse_label(argument: &str) -> Result<(String, String), &'static str> {
    match argument.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if !key.is_empty() && !key.ends_with('!') && !value.is_empty() => {
            Ok((key.to_owned(), value.to_owned()))
        }
        _ => Err("expected KEY=VALUE, such as team=shop"),
    }
}
