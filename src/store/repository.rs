//! Reads and conditionally writes the items of one type.

use std::marker::PhantomData;

use super::coordination_item::CoordinationItem;
use super::item_body::{ItemBody, Versioned, decode_item};
use super::table::create_table_and_put;
use crate::executor::Context;
use crate::model::api::{
    DeleteItem, GetItem, Item, ItemKey, PutItem, Query, VersionToken, WriteCondition,
};
use crate::model::{ApiError, ApiErrorKind, ClusterName, Diagnostic};
use crate::rollout::{Claim, ServiceRecord};

/// The items whose body is a `T`. Reads treat a missing table as empty.
pub struct ItemRepository<T>(PhantomData<T>);

pub const SERVICES: ItemRepository<ServiceRecord> = ItemRepository(PhantomData);
pub const CLAIMS: ItemRepository<Claim> = ItemRepository(PhantomData);
/// Every writing process polls these items, with a single query.
pub const COORDINATION_ITEMS: ItemRepository<CoordinationItem> = ItemRepository(PhantomData);

/// The condition that the item is still `stored_item`, or still absent if `stored_item` is `None`.
pub fn build_write_condition<T>(stored_item: Option<&Versioned<T>>) -> WriteCondition {
    stored_item
        .map_or(WriteCondition::Absent, |stored_item| WriteCondition::Version(stored_item.version))
}

impl<T: ItemBody> ItemRepository<T> {
    pub fn build_key(&self, cluster: &ClusterName, name: &str) -> ItemKey {
        ItemKey { cluster: cluster.clone(), id: format!("{}{name}", T::ID_PREFIX) }
    }

    pub fn get_item_name<'a>(&self, item: &'a Item) -> &'a str {
        item.key.id.strip_prefix(T::ID_PREFIX).unwrap_or_default()
    }

    pub fn encode_item(
        &self,
        cluster: &ClusterName,
        name: &str,
        value: &T,
        version: VersionToken,
    ) -> Item {
        let key = self.build_key(cluster, name);
        Item { key, version, format: value.get_format(), body: value.encode_body() }
    }

    pub async fn get_value(
        &self,
        cx: &Context,
        cluster: &ClusterName,
        name: &str,
    ) -> Result<Option<Versioned<T>>, Diagnostic> {
        self.get_item(cx, cluster, name).await?.as_ref().map(decode_item).transpose()
    }

    /// Returns the item undecoded, so that the caller can skip a `version` that it has cached.
    pub async fn get_item(
        &self,
        cx: &Context,
        cluster: &ClusterName,
        name: &str,
    ) -> Result<Option<Item>, Diagnostic> {
        let request = GetItem { key: self.build_key(cluster, name) };
        Ok(map_not_found_to_default(cx.send_with_retry(request).await)?)
    }

    /// Skips each item that cannot be decoded, and emits a warning for it.
    pub async fn list_values(
        &self,
        cx: &Context,
        cluster: &ClusterName,
    ) -> Result<Vec<Versioned<T>>, Diagnostic> {
        let items = self.list_items(cx, cluster).await?;
        let decode_or_warn = |item| {
            decode_item(item).map_err(|diagnostic| cx.emit_warning_once(None, diagnostic)).ok()
        };
        Ok(items.iter().filter_map(decode_or_warn).collect())
    }

    /// Returns the items of `cluster` undecoded, like `get_item`.
    pub async fn list_items(
        &self,
        cx: &Context,
        cluster: &ClusterName,
    ) -> Result<Vec<Item>, Diagnostic> {
        let query =
            Query { cluster: cluster.clone(), prefix: T::ID_PREFIX.to_owned(), page_token: None };
        Ok(map_not_found_to_default(cx.list_all_pages(query).await)?)
    }

    /// Returns the new version, or `None` if `condition` failed. Creates the table if it is missing.
    pub async fn put_value(
        &self,
        cx: &Context,
        cluster: &ClusterName,
        name: &str,
        value: &T,
        condition: WriteCondition,
    ) -> Result<Option<VersionToken>, Diagnostic> {
        let version = VersionToken(cx.with_rng(|rng| rng.u64(..)));
        let request = PutItem { item: self.encode_item(cluster, name, value, version), condition };
        let response = match cx.send_with_retry(request.clone()).await {
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {
                create_table_and_put(cx, request).await
            }
            response => response,
        };
        match response {
            Ok(()) => Ok(Some(version)),
            Err(ApiError { kind: ApiErrorKind::Conflict, .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Deletes the item if it still has `version`. Returns whether the item is now absent.
    pub async fn delete_item(
        &self,
        cx: &Context,
        cluster: &ClusterName,
        name: &str,
        version: VersionToken,
    ) -> Result<bool, Diagnostic> {
        match cx.send_with_retry(DeleteItem { key: self.build_key(cluster, name), version }).await {
            Ok(()) | Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => Ok(true),
            Err(ApiError { kind: ApiErrorKind::Conflict, .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Read-modify-write: starts from `cached_item`, and rereads the item after each write conflict.
    /// `compute_update` returns `None` to skip the write. Returns the item's resulting value.
    ///
    /// After a lost response, `compute_update` may receive a value that already has its update.
    pub async fn update_value(
        &self,
        cx: &Context,
        cluster: &ClusterName,
        name: &str,
        mut cached_item: Option<Versioned<T>>,
        mut compute_update: impl FnMut(Option<&T>) -> Result<Option<T>, Diagnostic>,
    ) -> Result<Option<Versioned<T>>, Diagnostic> {
        loop {
            let Some(value) =
                compute_update(cached_item.as_ref().map(|stored_item| &stored_item.value))?
            else {
                return Ok(cached_item);
            };
            let condition = build_write_condition(cached_item.as_ref());
            match self.put_value(cx, cluster, name, &value, condition).await? {
                Some(version) => return Ok(Some(Versioned { value, version })),
                None => cached_item = self.get_value(cx, cluster, name).await?,
            }
        }
    }
}

fn map_not_found_to_default<T: Default>(response: Result<T, ApiError>) -> Result<T, ApiError> {
    match response {
        Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => Ok(T::default()),
        response => response,
    }
}
