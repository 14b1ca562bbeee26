//! The output of `validate`.

use serde::Serialize;

use super::console::{Console, View};
use super::format::{format_count, format_truncated_list};
use super::json_v1::ValidationV1;
use super::text::{Line, Tone};
use crate::model::ServiceSpec;

/// The services of manifests that passed validation.
pub struct ValidationView<'a>(pub &'a [ServiceSpec]);

impl View for ValidationView<'_> {
    fn render_lines(&self, _: &Console) -> Vec<Line> {
        let names = format_truncated_list(self.0.iter().map(|service| &service.key));
        let details = format!(": {} ({names})", format_count(self.0.len(), "service"));
        vec![Line::new(Tone::Success, "valid").append_text(Tone::Plain, details)]
    }

    fn to_json(&self) -> impl Serialize {
        ValidationV1::from(self.0)
    }
}
