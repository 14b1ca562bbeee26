//! Styled lines of output. All text is escaped on insertion, as it may come from AWS, logs or
//! manifests.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::escape::escape_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Bold,
    Dim,
    Success,
    Info,
    Warning,
    Error,
}

impl Tone {
    fn to_style(self) -> Style {
        match self {
            Tone::Plain => Style::new(),
            Tone::Bold => Style::new().bold(),
            Tone::Dim => Style::new().dimmed(),
            Tone::Success => AnsiColor::Green.on_default(),
            Tone::Info => AnsiColor::Cyan.on_default(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Error => AnsiColor::Red.on_default(),
        }
    }
}

/// One line of output, as a list of styled segments. `Display` omits the styles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn new(tone: Tone, text: impl fmt::Display) -> Line {
        Line::default().append_text(tone, text)
    }

    pub fn from_plain(text: impl fmt::Display) -> Line {
        Line::new(Tone::Plain, text)
    }

    /// Prefixes the first line of `text` with `label`, and indents the others by its width.
    pub fn with_hanging_indent(label: Line, text: &str) -> Vec<Line> {
        let indent = Line::from_plain(" ".repeat(label.get_width()));
        let prefixes = std::iter::once(label).chain(std::iter::repeat(indent));
        (prefixes.zip(text.lines()))
            .map(|(prefix, line)| prefix.append_text(Tone::Plain, line))
            .collect()
    }

    pub fn append_text(mut self, tone: Tone, text: impl fmt::Display) -> Line {
        let mut text = escape_text(&text.to_string());
        // GitHub Actions parses a line that starts with optional whitespace and `::` as a command.
        if text.trim_start().starts_with("::") && self.to_string().trim().is_empty() {
            text = text.replacen("::", "\\::", 1);
        }
        self.0.push((tone, text));
        self
    }

    pub fn append_line(mut self, suffix: Line) -> Line {
        self.0.extend(suffix.0);
        self
    }

    pub fn with_indent(self, width: usize) -> Line {
        Line::from_plain(" ".repeat(width)).append_line(self)
    }

    pub fn pad_to_width(self, width: usize) -> Line {
        let padding_width = width.saturating_sub(self.get_width());
        self.append_text(Tone::Plain, " ".repeat(padding_width))
    }

    pub fn get_width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Truncates the line to `max_width` columns, including an ellipsis, if it is wider.
    pub fn truncate_to_width(mut self, max_width: usize) -> Line {
        if self.get_width() <= max_width {
            return self;
        }
        let mut used_width = 1;
        for (_, text) in &mut self.0 {
            text.retain(|character| {
                used_width += character.width().unwrap_or(0);
                used_width <= max_width
            });
        }
        self.append_text(Tone::Dim, "…")
    }

    pub(super) fn to_ansi_string(&self) -> String {
        self.0.iter().fold(String::new(), |mut line, (tone, text)| {
            let style = tone.to_style();
            let _ = write!(line, "{style}{text}{style:#}");
            line
        })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(_, text)| formatter.write_str(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_characters_and_workflow_commands() {
        let render_line = |text: &str| Line::from_plain(text).to_string();
        assert_eq!(render_line("a\x1b[2Jb\r\nc\u{9b}"), r"a\u{1b}[2Jb\r\nc\u{9b}");
        assert_eq!(render_line("  ::add-mask::x"), r"  \::add-mask::x");
        assert_eq!(render_line("ok ##[error]no ##vso[task.x]"), r"ok ##\[error]no ##vso\[task.x]");
        assert_eq!(render_line("arn:aws:iam::1:role/é\tx"), "arn:aws:iam::1:role/é\tx");
    }

    #[test]
    fn escapes_workflow_command_on_continuation_line() {
        let label = Line::from_plain("error: ");
        let lines = Line::with_hanging_indent(label, "first\n::error::second");
        assert_eq!(lines[1].to_string(), r"       \::error::second");
    }

    #[test]
    fn truncates_by_display_width() {
        let line = Line::from_plain("日本語").append_text(Tone::Error, "x");
        assert_eq!(line.truncate_to_width(6).to_string(), "日本…");
    }
}
