use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::flags::parse_cluster_name;
use crate::commands;
use crate::manifest::ExportedFile;
use crate::model::{ClusterName, Diagnostic};
use crate::report::ImportView;

/// Generate manifests for the existing ECS services of a cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll import --cluster prod ecs/
  ecs-roll plan ecs/ --check             Verify that the manifests match the services

The command makes no changes in AWS, and never overwrites a file.")]
pub struct ImportArgs {
    /// The cluster to import
    #[arg(long, value_name = "NAME", value_parser = parse_cluster_name)]
    cluster: ClusterName,
    /// The output directory, which is created if it does not exist
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl ImportArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let (cluster, output_directory) = (self.cluster.clone(), &self.directory);
        let mut runner = app.create_runner()?;
        let import = app.run_read_only(&mut runner, async move |cx| {
            commands::import_services(cx, &cluster).await
        })?;
        write_files(
            output_directory,
            import.services.iter().flat_map(|(_, export)| &export.files),
        )?;
        let view = ImportView { import: &import, cluster: &self.cluster, output_directory };
        view.print_with_warnings(&app.console);
        Ok(0)
    }
}

/// Creates `files` in `output_directory`. On an error, removes the files that it already created.
fn write_files<'a>(
    output_directory: &Path,
    files: impl Iterator<Item = &'a ExportedFile>,
) -> Result<(), Diagnostic> {
    let mut created_paths = Vec::new();
    for file in files {
        let path = output_directory.join(&file.name);
        let write_result = fs::create_dir_all(output_directory).and_then(|()| {
            let mut output_file = File::create_new(&path)?;
            created_paths.push(path.clone());
            output_file.write_all(file.text.as_bytes())
        });
        if let Err(error) = write_result {
            created_paths.iter().for_each(|path| drop(fs::remove_file(path)));
            return Err(describe_write_error(&path, &error));
        }
    }
    Ok(())
}

fn describe_write_error(path: &Path, error: &io::Error) -> Diagnostic {
    let display_path = path.display();
    if path.symlink_metadata().is_err() {
        return Diagnostic::from_invalid_input(format!("cannot write {display_path}: {error}"));
    }
    Diagnostic::from_invalid_input(format!("{display_path} already exists; no files were written"))
        .with_hint("import into a new DIR, and copy the required manifests from that directory")
}
