//! Amazon DynamoDB, which stores the state table.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, ConsumedCapacity, KeySchemaElement, KeyType,
    PointInTimeRecoverySpecification, ReturnConsumedCapacity, ScalarAttributeType,
};
use itertools::Itertools;

use super::convert::{build_page, require_member};
use super::error::{SendError, SendResult};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{
    CreateTable, DeleteItem, GetItem, Item, ItemKey, PutItem, Query, TABLE_NAME,
    UpdateContinuousBackups, VersionToken, WriteCondition,
};

type Attributes = HashMap<String, AttributeValue>;

const PARTITION_KEY: &str = "cluster";
const SORT_KEY: &str = "id";

/// Still true after a put that writes `:stamp` and after a delete, which makes both idempotent.
const ABSENT_OR_SAME_VERSION: &str = "attribute_not_exists(id) OR stamp = :stamp";
/// The condition for `VersionToken::MISSING`. `:number` is the type name `N`.
const MISSING_VERSION: &str = "attribute_not_exists(stamp) OR NOT attribute_type(stamp, :number)";

impl SendRequest for CreateTable {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let mut request = clients
            .get_dynamodb()
            .create_table()
            .table_name(TABLE_NAME)
            .billing_mode(BillingMode::PayPerRequest)
            .deletion_protection_enabled(true);
        for (name, key_type) in [(PARTITION_KEY, KeyType::Hash), (SORT_KEY, KeyType::Range)] {
            let attribute = AttributeDefinition::builder().attribute_name(name);
            let key_element = KeySchemaElement::builder().attribute_name(name).key_type(key_type);
            request = request
                .attribute_definitions(attribute.attribute_type(ScalarAttributeType::S).build()?)
                .key_schema(key_element.build()?);
        }
        match request.send().await.map_err(SendError::from) {
            Ok(response) => {
                require_member(response.table_description, "TableDescription").map(|_| true)
            }
            Err(error) if error.has_code("ResourceInUseException") => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl SendRequest for UpdateContinuousBackups {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let recovery_specification =
            PointInTimeRecoverySpecification::builder().point_in_time_recovery_enabled(true);
        let request = clients.get_dynamodb().update_continuous_backups().table_name(TABLE_NAME);
        let response = request
            .point_in_time_recovery_specification(recovery_specification.build()?)
            .send()
            .await?;
        require_member(response.continuous_backups_description, "ContinuousBackupsDescription")
            .map(drop)
    }
}

impl SendRequest for GetItem {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response = clients
            .get_dynamodb()
            .get_item()
            .table_name(TABLE_NAME)
            .consistent_read(true)
            .set_key(Some(encode_key(&self.key.cluster, &self.key.id)))
            .return_consumed_capacity(ReturnConsumedCapacity::Total)
            .send()
            .await?;
        require_consumed_capacity(response.consumed_capacity())?;
        response.item().map(decode_item).transpose()
    }
}

impl SendRequest for Query {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients
            .get_dynamodb()
            .query()
            .table_name(TABLE_NAME)
            .consistent_read(true)
            // `cluster` is a reserved word.
            .expression_attribute_names("#cluster", PARTITION_KEY)
            .expression_attribute_values(":cluster", encode_string(&self.cluster))
            .set_exclusive_start_key(
                self.page_token.as_ref().map(|id| encode_key(&self.cluster, id)),
            );
        let request = match self.prefix.as_str() {
            // DynamoDB rejects a key comparison with an empty string.
            "" => request.key_condition_expression("#cluster = :cluster"),
            prefix => request
                .key_condition_expression("#cluster = :cluster AND begins_with(id, :prefix)")
                .expression_attribute_values(":prefix", encode_string(prefix)),
        };
        let response = request.send().await?;
        // Without `Items`, an empty body would be read as a cluster with no records and no leases.
        let raw_items = require_member(response.items.as_ref(), "Items")?;
        let items: Vec<_> = raw_items.iter().map(decode_item).try_collect()?;
        let last_evaluated_id =
            response.last_evaluated_key().and_then(|key| get_string(key, SORT_KEY));
        Ok(build_page(items, last_evaluated_id))
    }
}

impl SendRequest for PutItem {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let item = &self.item;
        let version = encode_number(item.version.0);
        let request = clients
            .get_dynamodb()
            .put_item()
            .table_name(TABLE_NAME)
            .set_item(Some(encode_key(&item.key.cluster, &item.key.id)))
            .item("stamp", version.clone())
            .item("format", encode_number(item.format.into()))
            .item("body", encode_string(&item.body));
        let request = match self.condition {
            WriteCondition::Unconditional => request,
            WriteCondition::Absent => request
                .condition_expression(ABSENT_OR_SAME_VERSION)
                .expression_attribute_values(":stamp", version),
            WriteCondition::Version(VersionToken::MISSING) => request
                .condition_expression(format!("{MISSING_VERSION} OR stamp = :stamp"))
                .expression_attribute_values(":number", encode_string("N"))
                .expression_attribute_values(":stamp", version),
            WriteCondition::Version(expected_version) => request
                .condition_expression("stamp = :expected OR stamp = :stamp")
                .expression_attribute_values(":expected", encode_number(expected_version.0))
                .expression_attribute_values(":stamp", version),
        };
        let response =
            request.return_consumed_capacity(ReturnConsumedCapacity::Total).send().await?;
        require_consumed_capacity(response.consumed_capacity())
    }
}

impl SendRequest for DeleteItem {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let key = encode_key(&self.key.cluster, &self.key.id);
        let request =
            clients.get_dynamodb().delete_item().table_name(TABLE_NAME).set_key(Some(key));
        let request = match self.version {
            VersionToken::MISSING => request
                .condition_expression(MISSING_VERSION)
                .expression_attribute_values(":number", encode_string("N")),
            VersionToken(version) => request
                .condition_expression(ABSENT_OR_SAME_VERSION)
                .expression_attribute_values(":stamp", encode_number(version)),
        };
        let response =
            request.return_consumed_capacity(ReturnConsumedCapacity::Total).send().await?;
        require_consumed_capacity(response.consumed_capacity())
    }
}

/// In GetItem, PutItem and DeleteItem, no other member distinguishes a valid response from an
/// empty HTTP 200.
fn require_consumed_capacity(capacity: Option<&ConsumedCapacity>) -> SendResult<()> {
    require_member(capacity, "ConsumedCapacity").map(drop)
}

fn encode_key(cluster: &str, id: &str) -> Attributes {
    HashMap::from([
        (PARTITION_KEY.to_owned(), encode_string(cluster)),
        (SORT_KEY.to_owned(), encode_string(id)),
    ])
}

fn encode_string(text: &str) -> AttributeValue {
    AttributeValue::S(text.to_owned())
}

fn encode_number(number: u64) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

/// Returns an empty `body` if `body` or `format` is missing, so that a malformed item fails only
/// its own decoding and not the whole query.
fn decode_item(attributes: &Attributes) -> SendResult<Item> {
    let get_number = |name: &str| attributes.get(name)?.as_n().ok()?.parse::<u64>().ok();
    let format = get_number("format").map(|format| format.try_into().unwrap_or(u32::MAX));
    Ok(Item {
        key: ItemKey {
            cluster: require_member(get_string(attributes, PARTITION_KEY), PARTITION_KEY)?.into(),
            id: require_member(get_string(attributes, SORT_KEY), SORT_KEY)?.to_owned(),
        },
        version: get_number("stamp").map_or(VersionToken::MISSING, VersionToken),
        format: format.unwrap_or(0),
        body: format.and(get_string(attributes, "body")).unwrap_or_default().to_owned(),
    })
}

fn get_string<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name)?.as_s().ok().map(String::as_str)
}
