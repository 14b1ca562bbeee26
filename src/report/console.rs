//! The single writer of stdout and stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anstream::{AutoStream, ColorChoice};
use itertools::Itertools;
use serde::Serialize;

use super::escape::{escape_json, to_json_line};
use super::frame::{Frame, TerminalSize};
use super::text::{Line, Tone};
use crate::model::Diagnostic;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
}

/// Writes results to stdout, and all other output to stderr. A write error never aborts a command.
#[derive(Clone)]
pub struct Console {
    pub format: OutputFormat,
    /// Whether stderr is a terminal that supports redrawing in place.
    pub(super) is_interactive: bool,
    frame: Arc<Mutex<Frame>>,
    stdout_error: Arc<OnceLock<io::Error>>,
    /// The global flags that make a suggested command use the same account.
    suggestion_flags: Arc<OnceLock<String>>,
}

impl Console {
    pub fn new(format: OutputFormat) -> Console {
        let is_dumb_terminal = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Console {
            format,
            is_interactive: io::stderr().is_terminal() && !is_dumb_terminal,
            frame: Arc::default(),
            stdout_error: Arc::default(),
            suggestion_flags: Arc::default(),
        }
    }

    fn lock_frame(&self) -> MutexGuard<'_, Frame> {
        self.frame.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether both stdout and stderr are terminals, so that no output reaches a file or a CI log.
    pub fn is_attached_to_terminal(&self) -> bool {
        io::stdout().is_terminal() && io::stderr().is_terminal()
    }

    pub fn print_lines(&self, lines: impl IntoIterator<Item = Line>) {
        self.write_stdout(&join_lines(lines));
    }

    pub fn print_json(&self, value: &impl Serialize) {
        let json = serde_json::to_string_pretty(value).unwrap_or_default();
        self.write_stdout(&(json.lines().map(escape_json).join("\n") + "\n"));
    }

    /// Prints `value` as one line of a JSON Lines stream.
    pub fn print_json_line(&self, value: &impl Serialize) {
        self.write_stdout(&(to_json_line(value) + "\n"));
    }

    /// Prints a command's `result` on stdout in `self.format`.
    pub fn print_result(&self, result: &impl View) {
        match self.format {
            OutputFormat::Text => self.print_lines(result.render_lines(self)),
            // The conversion to `Value` sorts the keys of every object.
            OutputFormat::Json => {
                self.print_json(&serde_json::to_value(result.to_json()).unwrap_or_default());
            }
        }
    }

    /// Writes `text` without escaping it, so `text` must be trusted or already escaped.
    pub fn write_stdout(&self, text: &str) {
        let write_result =
            self.lock_frame().print_above(|| anstream::stdout().write_all(text.as_bytes()));
        if let Err(error) = write_result {
            let _ = self.stdout_error.set(error);
        }
    }

    /// Returns the first error from writing to stdout, if any.
    pub fn get_stdout_error(&self) -> Option<&io::Error> {
        self.stdout_error.get()
    }

    pub fn print_stderr_lines(&self, lines: impl IntoIterator<Item = Line>) {
        self.write_stderr(&join_lines(lines));
    }

    pub(super) fn write_stderr(&self, text: &str) {
        if !text.is_empty() {
            let _ = self.lock_frame().print_above(|| anstream::stderr().write_all(text.as_bytes()));
        }
    }

    /// Prints `prompt_text`, and returns whether the next line of stdin is `y` or `yes`, in any case.
    pub fn prompt_for_confirmation(&self, prompt_text: &str) -> bool {
        let prompt = Line::new(Tone::Bold, prompt_text).append_text(Tone::Plain, " [y/N] ");
        self.write_stderr(&prompt.to_ansi_string());
        let mut response = String::new();
        io::stdin().read_line(&mut response).is_ok()
            && ["y", "yes"].contains(&response.trim().to_lowercase().as_str())
    }

    /// Replaces the frame with the lines of `render_frame`, if interactive and a redraw is due.
    pub(super) fn redraw_frame(&self, render_frame: impl FnOnce(TerminalSize) -> Vec<Line>) {
        if !self.is_interactive || !self.lock_frame().is_redraw_due() {
            return;
        }
        let terminal_size = TerminalSize::from_stderr();
        let format_line = match AutoStream::choice(&io::stderr()) {
            ColorChoice::Never => Line::to_string,
            _ => Line::to_ansi_string,
        };
        let max_width = terminal_size.columns.saturating_sub(1);
        let lines =
            render_frame(terminal_size).into_iter().map(|line| line.truncate_to_width(max_width));
        self.lock_frame().replace_text(lines.map(|line| format_line(&line) + "\n").collect());
    }

    pub(super) fn clear_frame(&self) {
        self.lock_frame().replace_text(String::new());
    }

    /// Adds `flags` to every command suggested in later output. Otherwise a command copied from a
    /// sandbox run would operate on the real account.
    pub fn set_suggestion_flags(&self, flags: impl IntoIterator<Item = String>) {
        let _ = self.suggestion_flags.set(flags.into_iter().map(|flag| flag + " ").collect());
    }

    /// Inserts `suggestion_flags` into each backquoted `ecs-roll` command in `text`.
    pub(super) fn add_suggestion_flags(&self, text: &str) -> String {
        let flags = self.suggestion_flags.get().map_or("", String::as_str);
        text.replace("`ecs-roll ", &format!("`ecs-roll {flags}"))
    }

    pub(super) fn format_hint(&self, hint: &str) -> Vec<Line> {
        Line::with_hanging_indent(Line::new(Tone::Info, "hint: "), &self.add_suggestion_flags(hint))
    }

    /// Returns `label` followed by the message of `diagnostic`, and then its indented hint.
    pub(super) fn format_diagnostic(&self, label: Line, diagnostic: &Diagnostic) -> Vec<Line> {
        let hint_lines = diagnostic.hint.iter().flat_map(|hint| self.format_hint(hint));
        let message = self.add_suggestion_flags(&diagnostic.message);
        let mut lines = Line::with_hanging_indent(label, &message);
        lines.extend(hint_lines.map(|line| line.with_indent(2)));
        lines
    }

    pub fn print_warning(&self, diagnostic: &Diagnostic) {
        let label = Line::new(Tone::Warning, "warning: ");
        self.print_stderr_lines(self.format_diagnostic(label, diagnostic));
    }

    pub fn print_note(&self, text: &str) {
        let label = Line::new(Tone::Info, "note: ");
        self.print_stderr_lines(Line::with_hanging_indent(label, &self.add_suggestion_flags(text)));
    }
}

/// A command result that can be printed in either `OutputFormat`.
pub trait View {
    fn render_lines(&self, console: &Console) -> Vec<Line>;

    /// Returns a DTO from `json_v1`, never a domain type.
    fn to_json(&self) -> impl Serialize;
}

fn join_lines(lines: impl IntoIterator<Item = Line>) -> String {
    lines.into_iter().map(|line| line.to_ansi_string() + "\n").collect()
}
