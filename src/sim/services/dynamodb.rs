//! DynamoDB, with the state table as its only table.

use super::handler::HandleRequest;
use crate::model::api::{
    CreateTable, DeleteItem, GetItem, Item, ItemKey, Page, PutItem, Query, UpdateContinuousBackups,
    WriteCondition,
};
use crate::model::{ApiErrorKind, Limit, Time};
use crate::sim::ground_truth::records::observe_item_write;
use crate::sim::invariants::intents::observe_claim;
use crate::sim::invariants::violations::handle_state_loss;
use crate::sim::response::{ServiceError, ServiceResult, build_error, build_not_found_error};
use crate::sim::state::{AccountState, Table};

const MAX_ITEM_BYTES: usize = 400 * 1024;
const MAX_PAGE_BYTES: usize = 1024 * 1024;

/// Includes 64 bytes for the attribute names and the two numeric attributes.
fn get_item_size(item: &Item) -> usize {
    item.key.cluster.len() + item.key.id.len() + item.body.len() + 64
}

fn build_condition_failed_error() -> ServiceError {
    build_error(
        ApiErrorKind::Conflict,
        "ConditionalCheckFailedException: The conditional request failed",
    )
}

/// Creates the table in the ACTIVE state.
pub fn add_table(account: &mut AccountState) {
    account.table.active_at = Some(account.now);
}

/// Writes an observed `item`. Add records before the tasks that they describe.
pub fn add_item(account: &mut AccountState, item: Item) {
    add_table(account);
    write_item(account, item);
}

pub fn delete_table(account: &mut AccountState) {
    account.table = Table::default();
    handle_state_loss(account);
}

pub fn restore_table(account: &mut AccountState, backup: &[Item]) {
    account.table.items.clear();
    handle_state_loss(account);
    backup.iter().for_each(|item| add_item(account, item.clone()));
}

fn create_table(account: &mut AccountState) -> bool {
    let (is_new, active_at) = (
        account.table.active_at.is_none(),
        account.sample_future_time(account.timings.table_creation),
    );
    account.table.active_at.get_or_insert(active_at);
    is_new
}

fn find_item<'a>(account: &'a AccountState, key: &ItemKey) -> ServiceResult<Option<&'a Item>> {
    if account.table.active_at.is_none_or(|active_at| account.now < active_at) {
        return Err(build_not_found_error(
            "ResourceNotFoundException: Requested resource not found",
        ));
    }
    Ok(account.table.items.get(key))
}

fn write_item(account: &mut AccountState, item: Item) {
    observe_item_write(account, &item);
    observe_claim(account, &item);
    account.table.items.insert(item.key.clone(), item);
}

impl HandleRequest for CreateTable {
    const RATE_LIMITS: &[Limit] = &[];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        Ok(create_table(account))
    }
}

impl HandleRequest for UpdateContinuousBackups {
    const RATE_LIMITS: &[Limit] = &[];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        if account.table.active_at.is_none_or(|active_at| account.now < active_at) {
            let message = "ContinuousBackupsUnavailableException: Backups are being enabled";
            return Err(build_error(ApiErrorKind::Unavailable, message));
        }
        account.table.has_point_in_time_recovery = true;
        Ok(())
    }
}

impl HandleRequest for GetItem {
    const RATE_LIMITS: &[Limit] = &[Limit::TableRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        Ok(find_item(account, &self.key)?.cloned())
    }
}

impl HandleRequest for Query {
    const RATE_LIMITS: &[Limit] = &[Limit::TableRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        let first_id = self.page_token.as_ref().unwrap_or(&self.prefix);
        find_item(account, &ItemKey { cluster: self.cluster.clone(), id: first_id.clone() })?;
        let items = account.table.iter_items_from(&self.cluster, first_id);
        let (mut page, mut byte_count) = (Page { items: Vec::new(), next_token: None }, 0);
        for item in items.take_while(|item| item.key.id.starts_with(&self.prefix)) {
            if byte_count >= MAX_PAGE_BYTES {
                page.next_token = Some(item.key.id.clone());
                break;
            }
            byte_count += get_item_size(item);
            page.items.push(item.clone());
        }
        Ok(page)
    }
}

impl HandleRequest for PutItem {
    const RATE_LIMITS: &[Limit] = &[Limit::TableWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        let version = find_item(account, &self.item.key)?.map(|item| item.version);
        if get_item_size(&self.item) > MAX_ITEM_BYTES {
            let message = "ValidationException: Item size has exceeded the maximum allowed size";
            return Err(build_error(ApiErrorKind::Invalid, message));
        }
        let is_condition_met = match self.condition {
            WriteCondition::Unconditional => true,
            WriteCondition::Absent => version.is_none(),
            WriteCondition::Version(expected_version) => version == Some(expected_version),
        };
        if !is_condition_met && version != Some(self.item.version) {
            return Err(build_condition_failed_error());
        }
        write_item(account, self.item.clone());
        Ok(())
    }
}

impl HandleRequest for DeleteItem {
    const RATE_LIMITS: &[Limit] = &[Limit::TableWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        if find_item(account, &self.key)?.is_some_and(|item| item.version != self.version) {
            return Err(build_condition_failed_error());
        }
        account.table.items.remove(&self.key);
        Ok(())
    }
}
