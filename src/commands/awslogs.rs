//! Resolves the log group and stream to which the awslogs driver writes a container's output.

use serde_json::Value;

use crate::model::{ApiError, ContainerName, Diagnostic, TaskDefinition, TaskId};

/// The options of the awslogs driver. It does not implement `Debug`, because log options must never
/// be printed.
pub struct AwslogsOptions {
    pub group: String,
    prefix: Option<String>,
    region: Option<String>,
    pub creates_group: bool,
}

impl AwslogsOptions {
    /// Returns `None` if `container` uses another log driver or has no `awslogs-group`.
    pub fn from_container(container: &Value) -> Option<AwslogsOptions> {
        let configuration = &container["logConfiguration"];
        let get_option = |name: &str| configuration["options"][name].as_str().map(str::to_owned);
        (configuration["logDriver"] == "awslogs").then_some(AwslogsOptions {
            group: get_option("awslogs-group")?,
            prefix: get_option("awslogs-stream-prefix"),
            region: get_option("awslogs-region"),
            // The values that Docker parses as true.
            creates_group: get_option("awslogs-create-group")
                .is_some_and(|flag| ["true", "t", "1"].contains(&flag.to_lowercase().as_str())),
        })
    }

    pub fn is_in_region(&self, region: &str) -> bool {
        self.region.as_ref().is_none_or(|log_region| log_region == region)
    }
}

/// The log group and stream prefix of one container, common to all tasks of a task definition.
#[derive(Clone)]
pub struct LogLocation {
    pub container: ContainerName,
    pub group: String,
    prefix: String,
}

impl LogLocation {
    /// Returns the location of container `name`, or the reason that its logs cannot be read from
    /// `region`.
    pub fn from_definition(
        definition: &TaskDefinition,
        name: &str,
        region: &str,
    ) -> Result<LogLocation, Diagnostic> {
        let container = definition.find_container(name)?;
        let Some(options) = AwslogsOptions::from_container(container) else {
            let message = match container["logConfiguration"]["logDriver"].as_str() {
                Some("awslogs") => format!("container {name} has no `awslogs-group` option"),
                Some(driver) => format!("container {name} logs with {driver}, not awslogs"),
                None => format!("container {name} has no `logConfiguration`"),
            };
            return Err(
                Diagnostic::new(message).with_hint("only the awslogs log driver is supported")
            );
        };
        if !options.is_in_region(region) {
            return Err(Diagnostic::new(format!(
                "container {name} logs to another Region, not {region}"
            ))
            .with_hint("run `aws logs tail` on the log group in its `awslogs-region`"));
        }
        let Some(prefix) = options.prefix else {
            return Err(Diagnostic::new(format!(
                "the log stream names of container {name} do not contain the task ID"
            ))
            .with_hint("set the log option `awslogs-stream-prefix`"));
        };
        Ok(LogLocation { container: name.into(), group: options.group, prefix })
    }

    pub fn get_stream_name(&self, task: &TaskId) -> String {
        format!("{}/{}/{task}", self.prefix, self.container)
    }

    /// Masks the log group and stream prefix, which AWS includes in an access-denied message.
    pub fn redact_error(&self, error: ApiError) -> ApiError {
        let message =
            error.message.replace(&format!("{}/{}/", self.prefix, self.container), "***/");
        ApiError { message: message.replace(&self.group, "***"), ..error }
    }
}
