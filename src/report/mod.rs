//! All that a user reads: progress, results and errors, as text, JSON and HTML.

mod console;
mod errors;
mod forecast;
mod github;
mod history;
mod html;
mod imported;
mod limits;
mod logging;
mod logs;
mod plan;
mod progress;
mod status;
mod summary;
mod table;
mod text;
mod timeline;
mod valid;
mod watch;
mod words;

pub use console::{Console, Format, View};
pub use errors::{Complaint, print_errors};
pub use history::History;
pub use html::{Page, Subject};
pub use imported::Imported;
pub use limits::Limits;
pub use logs::{Streams, print_logs};
pub use plan::Plan;
pub use progress::{ControllerLog, Progress};
pub use status::Statuses;
pub use summary::{Summary, failure};
pub use text::{Line, Tone};
pub use timeline::Timeline;
pub use valid::Valid;
pub use watch::Watch;
pub use words::quoted;
