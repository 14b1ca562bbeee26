//! Routes `tracing` output through the `Console`, which escapes it and prints it above the frame.

use std::io;

use tracing_subscriber::fmt::MakeWriter;

use super::console::{Console, OutputFormat};
use super::escape::escape_json;
use super::text::Line;

impl<'a> MakeWriter<'a> for Console {
    type Writer = &'a Console;

    fn make_writer(&'a self) -> &'a Console {
        self
    }
}

/// `tracing` passes exactly one complete event to each `write` call.
impl io::Write for &Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let event = String::from_utf8_lossy(bytes);
        let event = event.trim_end();
        match self.format {
            OutputFormat::Text => {
                self.print_stderr_lines([Line::from_plain(self.add_suggestion_flags(event))]);
            }
            OutputFormat::Json => self.write_stderr(&(escape_json(event) + "\n")),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
