//! The frame: the last lines of the terminal, which are redrawn in place.
//!
//! The cursor stays on an empty line below the frame. indicatif leaves it at the right margin,
//! where the terminal's echo of `^C` wraps, so that the next redraw fails to erase the top line.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anstream::AutoStream;

const MIN_REDRAW_INTERVAL: Duration = Duration::from_millis(80);

#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub columns: usize,
    pub rows: usize,
}

impl TerminalSize {
    pub fn from_stderr() -> Self {
        match terminal_size::terminal_size_of(io::stderr()) {
            Some((width, height)) => Self { columns: width.0.into(), rows: height.0.into() },
            None => Self { columns: 80, rows: 24 },
        }
    }
}

#[derive(Default)]
pub struct Frame {
    /// Each line must be narrower than the terminal and end with a newline.
    text: String,
    drawn_at: Option<Instant>,
}

impl Frame {
    pub fn is_redraw_due(&self) -> bool {
        self.drawn_at.is_none_or(|drawn_at| drawn_at.elapsed() >= MIN_REDRAW_INTERVAL)
    }

    pub fn replace_text(&mut self, text: String) {
        self.drawn_at = Some(Instant::now());
        if text != self.text {
            write_raw_stderr(&(self.build_erase_sequence() + &text));
            self.text = text;
        }
    }

    /// Erases the frame, calls `print_output`, and redraws the frame below the new output.
    pub fn print_above<T>(&self, print_output: impl FnOnce() -> T) -> T {
        write_raw_stderr(&self.build_erase_sequence());
        let result = print_output();
        write_raw_stderr(&self.text);
        result
    }

    /// Returns the ANSI sequence that moves to the frame's first line and erases the screen below.
    fn build_erase_sequence(&self) -> String {
        match self.text.lines().count() {
            0 => String::new(),
            line_count => format!("\r\x1b[{line_count}A\x1b[J"),
        }
    }
}

/// Writes `text` with its ANSI sequences, even if colour is disabled.
fn write_raw_stderr(text: &str) {
    if !text.is_empty() {
        let _ = AutoStream::always(io::stderr()).write_all(text.as_bytes());
    }
}
