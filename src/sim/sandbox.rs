//! Persists an account in a directory between commands.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Account;
use crate::model::Diagnostic;

const FORMAT_VERSION: u32 = 1;
const ACCOUNT_FILE_NAME: &str = "account.json";
const LOCK_FILE_NAME: &str = "lock";

/// An exclusive lock on a sandbox directory, which is released on drop.
pub struct Sandbox {
    directory: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct SandboxFile<A> {
    format: u32,
    account: A,
}

#[derive(Deserialize)]
struct FormatHeader {
    format: u32,
}

impl Sandbox {
    /// Locks `directory` and reads its account, at the virtual time at which it was saved. Returns
    /// an empty account for a new directory.
    pub fn open(directory: &Path) -> Result<(Sandbox, Account), Diagnostic> {
        let to_open_error = |error: io::Error| {
            Diagnostic::new(format!("cannot open the sandbox in {}: {error}", directory.display()))
                .with_hint("specify another directory with --sandbox=DIR")
        };
        fs::create_dir_all(directory).map_err(to_open_error)?;
        let lock = File::options()
            .create(true)
            .append(true)
            .open(directory.join(LOCK_FILE_NAME))
            .map_err(to_open_error)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => to_open_error(error),
            TryLockError::WouldBlock => Diagnostic::new(format!(
                "the sandbox in {} is locked by another ecs-roll process",
                directory.display()
            ))
            .with_hint(
                "wait for that process to exit, or specify another directory with --sandbox=DIR",
            ),
        })?;
        let path = directory.join(ACCOUNT_FILE_NAME);
        let account = match fs::read(&path) {
            Ok(bytes) => parse_account(&bytes, &path)?,
            Err(error) if error.kind() == ErrorKind::NotFound => Account::new(0),
            Err(error) => return Err(to_open_error(error)),
        };
        Ok((Sandbox { directory: directory.to_owned(), _lock: lock }, account))
    }

    /// Replaces the saved account atomically, so that a crash leaves either the old or the new
    /// file.
    pub fn save_account(&self, account: &Account) -> Result<(), Diagnostic> {
        let path = self.directory.join(ACCOUNT_FILE_NAME);
        let write_file = || -> io::Result<()> {
            let file = tempfile::NamedTempFile::new_in(&self.directory)?;
            let mut writer = BufWriter::new(file.as_file());
            serde_json::to_writer(&mut writer, &SandboxFile { format: FORMAT_VERSION, account })?;
            writer.flush()?;
            drop(writer);
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write_file().map_err(|error| {
            Diagnostic::new(format!("cannot save the sandbox to {}: {error}", path.display()))
        })
    }
}

fn parse_account(bytes: &[u8], path: &Path) -> Result<Account, Diagnostic> {
    let path = path.display();
    // Omits the parser's message, which could quote an environment variable's value.
    let to_parse_error = |error: serde_json::Error| {
        let (line, column) = (error.line(), error.column());
        Diagnostic::new(format!("the sandbox in {path} is corrupt at line {line}, column {column}"))
            .with_hint("delete that file to recreate the sandbox with an empty account")
    };
    let FormatHeader { format } = serde_json::from_slice(bytes).map_err(to_parse_error)?;
    if format > FORMAT_VERSION {
        let message = format!(
            "the sandbox in {path} has format {format}, and this ecs-roll reads format {FORMAT_VERSION}"
        );
        return Err(Diagnostic::new(message)
            .with_hint("upgrade ecs-roll, or delete that file to recreate the sandbox"));
    }
    Ok(serde_json::from_slice::<SandboxFile<Account>>(bytes).map_err(to_parse_error)?.account)
}
