//! DescribeTasks and ListTasks.

use crate::model::api::{DescribeTasks, ListTasks, TaskFilter};
use crate::model::{Limit, Time};
use crate::sim::response::{ServiceResult, paginate_by_key, parse_page_token, validate_batch_size};
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::AccountState;

impl HandleRequest for ListTasks {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        let first_serial: u64 = parse_page_token(&self.page_token)?;
        let index =
            account.tasks.indexes.get(&self.cluster).and_then(|indexes| match &self.filter {
                TaskFilter::DesiredRunning => Some(&indexes.alive_task_ids),
                TaskFilter::StartedBy(started_by) => indexes.alive_by_started_by.get(started_by),
                TaskFilter::StoppedInService(name) => indexes.stopped_by_service.get(name.as_str()),
                TaskFilter::StoppedInFamily(family) => indexes.stopped_by_family.get(family),
            });
        let listed_tasks = index.into_iter().flat_map(|index| index.range(first_serial..));
        let mut page = paginate_by_key(listed_tasks.map(|(serial, id)| (serial, id.clone())), 100);
        // Filtering after pagination produces short and empty pages, which AWS may also return.
        page.items.retain(|id| account.tasks.get(id).is_some_and(|task| task.visible_at <= as_of));
        Ok(page)
    }
}

impl HandleRequest for DescribeTasks {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        validate_batch_size("taskIds", self.tasks.len(), 100)?;
        let existing_tasks = self.tasks.iter().filter_map(|id| account.tasks.get(id));
        let cluster_tasks = existing_tasks.filter(|task| task.cluster == self.cluster);
        Ok(cluster_tasks.filter_map(|task| task.get_view_as_of(as_of).cloned()).collect())
    }
}
