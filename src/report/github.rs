//! GitHub Actions output: error annotations and the step summary.

use std::io::Write;
use std::{env, fs};

use itertools::Itertools;

use super::console::Console;
use super::diagnostic::RenderedDiagnostic;
use super::escape::escape_text;
use super::text::Line;
use crate::model::Diagnostic;

/// GitHub discards a step summary larger than 1 MiB.
const MAX_SUMMARY_BYTES: usize = 900_000;

/// Prints an `::error` workflow command for `diagnostic`, if `GITHUB_ACTIONS` is `true`.
pub(super) fn print_annotation(console: &Console, diagnostic: &RenderedDiagnostic) {
    if env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        let diagnostic = RenderedDiagnostic {
            message: console.add_suggestion_flags(&diagnostic.message),
            hint: diagnostic.hint.as_ref().map(|hint| console.add_suggestion_flags(hint)),
            ..diagnostic.clone()
        };
        let workspace = env::var("GITHUB_WORKSPACE").ok();
        console.write_stderr(&format_annotation(&diagnostic, workspace.as_deref()));
    }
}

fn format_annotation(diagnostic: &RenderedDiagnostic, workspace: Option<&str>) -> String {
    let encode_data =
        |text: &str| text.lines().map(|line| escape_text(line).replace('%', "%25")).join("%0A");
    let file = diagnostic.file.as_ref().map(|file| {
        // GitHub resolves `file` against the repository root, not the step's working directory.
        let absolute_path = std::path::absolute(file).unwrap_or_default();
        let relative_path =
            workspace.and_then(|root| absolute_path.strip_prefix(root).ok()?.to_str());
        let encoded_path = encode_data(relative_path.unwrap_or(file));
        format!(",file={}", encoded_path.replace(':', "%3A").replace(',', "%2C"))
    });
    let line = diagnostic.line.map(|line| format!(",line={line}"));
    let column = diagnostic.column.map(|column| format!(",col={column}"));
    let location: String = [file, line, column].into_iter().flatten().collect();
    let hint = diagnostic.hint.as_ref().map(|hint| format!("\nhint: {hint}"));
    let message = encode_data(&format!("{}{}", diagnostic.message, hint.unwrap_or_default()));
    format!("::error title=ecs-roll{location}::{message}\n")
}

/// A Markdown section of the step summary. Added text is escaped, so it cannot inject markup.
pub(super) struct StepSummary<'a> {
    console: &'a Console,
    markdown: String,
}

impl<'a> StepSummary<'a> {
    pub fn new(console: &'a Console, title: &str) -> StepSummary<'a> {
        StepSummary { console, markdown: format!("### ecs-roll: {}\n\n", escape_markdown(title)) }
    }

    pub fn add_table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.markdown += &format!("| {} |\n{}|\n", header.join(" | "), "|---".repeat(N));
        for row in rows {
            let cells = row.iter().map(|cell| self.format_text(cell)).join(" | ");
            self.markdown += &format!("| {cells} |\n");
        }
        self.markdown.push('\n');
    }

    /// Adds an indented code block. A fenced block could be closed by a fence in `lines`.
    pub fn add_code_block(&mut self, lines: Vec<Line>) {
        self.markdown.extend(lines.iter().map(|line| format!("    {line}\n")));
        self.markdown.push('\n');
    }

    pub fn add_paragraph(&mut self, label: &str, text: &str) {
        self.markdown += &format!("**{}:** {}\n\n", escape_markdown(label), self.format_text(text));
    }

    fn format_text(&self, text: &str) -> String {
        escape_markdown(&self.console.add_suggestion_flags(text))
    }

    /// Appends the section to the file in `GITHUB_STEP_SUMMARY`, if set. An I/O error is a warning.
    pub fn append_to_file(self) {
        let StepSummary { console, mut markdown } = self;
        let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
            return;
        };
        if markdown.len() > MAX_SUMMARY_BYTES {
            markdown.truncate(markdown.floor_char_boundary(MAX_SUMMARY_BYTES));
            markdown += "\n\nTruncated; see the step's log for the full output.\n\n";
        }
        let file = fs::File::options().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(markdown.as_bytes())) {
            let message = format!("cannot write to $GITHUB_STEP_SUMMARY: {error}");
            console.print_warning(&Diagnostic::new(message));
        }
    }
}

/// Escapes Markdown punctuation in `text` with backslashes, and replaces newlines with `<br>`.
fn escape_markdown(text: &str) -> String {
    let escape_character = |character: char| {
        let backslash = r"\`*_[]<>|&~$@#!:".contains(character).then_some('\\');
        backslash.into_iter().chain([character])
    };
    text.lines()
        .map(|line| escape_text(line).chars().flat_map(escape_character).collect::<String>())
        .join("<br>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_message_and_file_as_single_workflow_command() {
        let diagnostic = RenderedDiagnostic {
            message: "100% wrong\n::add-mask::x".to_owned(),
            hint: Some("fix the value".to_owned()),
            file: Some("/repo/a,b::c.yaml".to_owned()),
            line: Some(3),
            column: Some(7),
        };
        assert_eq!(
            format_annotation(&diagnostic, Some("/repo")),
            "::error title=ecs-roll,file=a%2Cb%3A%3Ac.yaml,line=3,col=7\
             ::100%25 wrong%0A::add-mask::x%0Ahint: fix the value\n"
        );
    }

    #[test]
    fn escapes_table_delimiters_and_markup() {
        assert_eq!(escape_markdown("a|<img>\n[x](y) `z`"), r"a\|\<img\><br>\[x\](y) \`z\`");
    }
}
