//! Caches the log locations of task definitions.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::commands::awslogs::LogLocation;
use crate::executor::Context;
use crate::model::api::DescribeTaskDefinition;
use crate::model::{ContainerName, DefinitionArn, Diagnostic};

/// Caches, per task definition, the log locations of `container`, or of all containers if it is
/// `None`.
pub struct LogLocationCache {
    container: Option<ContainerName>,
    locations: BTreeMap<DefinitionArn, ContainerLogLocations>,
}

#[derive(Default)]
pub struct ContainerLogLocations {
    pub readable_locations: Vec<LogLocation>,
    pub unreadable_diagnostics: Vec<Diagnostic>,
}

impl LogLocationCache {
    pub fn new(container: Option<ContainerName>) -> LogLocationCache {
        LogLocationCache { container, locations: BTreeMap::new() }
    }

    pub async fn load_locations(
        &mut self,
        cx: &Context,
        arn: &DefinitionArn,
    ) -> Result<&ContainerLogLocations, Diagnostic> {
        if !self.locations.contains_key(arn) {
            let name = arn.to_string();
            let definition = cx.send_with_retry(DescribeTaskDefinition { name }).await?.definition;
            let names = match &self.container {
                Some(name) => vec![name.clone()],
                None => definition
                    .to_summary()
                    .containers
                    .into_iter()
                    .map(|container| container.name)
                    .collect(),
            };
            let locations = names
                .iter()
                .map(|name| LogLocation::from_definition(&definition, name, cx.get_region()));
            let (readable_locations, unreadable_diagnostics) = locations.partition_result();
            self.locations.insert(
                arn.clone(),
                ContainerLogLocations { readable_locations, unreadable_diagnostics },
            );
        }
        Ok(self.locations.entry(arn.clone()).or_default())
    }
}
