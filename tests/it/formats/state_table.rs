//! Service records, claims, heartbeats, leader items and change notifications.

use ecs_roll::model::api::{Item, ItemKey, WriteCondition};
use ecs_roll::sim::{Account, Simulation};
use ecs_roll::store::{CLAIMS, COORDINATION_ITEMS, SERVICES};
use serde_json::Value;

use super::comparison::{Comparison, assert_preserved};
use super::fixtures::read_fixture;

/// Reads `item` from a simulated table through the store, and returns what the store writes back.
fn rewrite_item(item: &Item) -> Item {
    let mut simulation = Simulation::new(Account::new(0));
    simulation.account.add_item(item.clone());
    let ItemKey { cluster, id } = item.key.clone();
    let write_result = simulation.run_process(move |cx| async move {
        let (item_kind, name) = id.split_once('#').unwrap();
        macro_rules! rewrite {
            ($repository:expr) => {{
                let stored_item = $repository.get_value(&cx, &cluster, name).await;
                let stored_item =
                    stored_item.unwrap_or_else(|error| panic!("{id}: {error}")).unwrap();
                let condition = WriteCondition::Version(stored_item.version);
                $repository.put_value(&cx, &cluster, name, &stored_item.value, condition).await
            }};
        }
        match item_kind {
            "service" => rewrite!(SERVICES),
            "claim" => rewrite!(CLAIMS),
            "bulletin" => rewrite!(COORDINATION_ITEMS),
            _ => panic!("unknown item id {id}"),
        }
    });
    let written_version = write_result.unwrap().unwrap().expect("the write condition should hold");
    simulation.account.iter_items().find(|item| item.version == written_version).unwrap().clone()
}

fn assert_round_trip(item: &Item, context: &str) {
    let rewritten_item = rewrite_item(item);
    assert_eq!((&rewritten_item.key, rewritten_item.format), (&item.key, item.format), "{context}");
    let parse_body = |item: &Item| serde_json::from_str::<Value>(&item.body).unwrap();
    assert_preserved(&parse_body(item), &parse_body(&rewritten_item), Comparison::Exact, context);
}

#[test]
fn preserves_items_recorded_in_sandbox() {
    for (index, item) in read_fixture::<Item>("state/sandbox.jsonl").iter().enumerate() {
        assert_round_trip(item, &format!("state/sandbox.jsonl:{}", index + 1));
    }
}

#[cfg(feature = "aws")]
mod dynamodb {
    use ecs_roll::aws::AwsClient;
    use ecs_roll::model::Request;
    use ecs_roll::model::api::{GetItem, PutItem};
    use serde_json::json;

    use super::*;
    use crate::stub_server::{StubResponse, StubServer};

    async fn send_request<R: Request>(aws: &AwsClient, request: R) -> R::Output {
        R::extract_output(aws.send_call(request.into_call()).await.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn preserves_items_and_attributes_recorded_from_dynamodb_requests() {
        let recorded_items = read_fixture::<Value>("state/dynamodb.jsonl");
        let responses = recorded_items.iter().flat_map(|item| {
            [json!({"Item": item, "ConsumedCapacity": {}}), json!({"ConsumedCapacity": {}})]
        });
        let server = StubServer::with_responses(responses.map(StubResponse::from_json));
        let aws = server.create_client();
        for (index, attributes) in recorded_items.iter().enumerate() {
            let context = format!("state/dynamodb.jsonl:{}", index + 1);
            let get_string = |name: &str| attributes[name]["S"].as_str().unwrap();
            let key =
                ItemKey { cluster: get_string("cluster").into(), id: get_string("id").into() };
            let item = send_request(&aws, GetItem { key }).await.unwrap();
            assert_round_trip(&item, &context);

            send_request(&aws, PutItem { item, condition: WriteCondition::Unconditional }).await;
            let request = server.list_requests().pop().unwrap().parse_json();
            let expected_request = json!({"TableName": "ecs-roll", "Item": attributes});
            assert_preserved(&expected_request, &request, Comparison::Exact, &context);
        }
    }
}
