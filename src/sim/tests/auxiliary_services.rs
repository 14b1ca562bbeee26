use super::fixture::*;

#[test]
fn returns_not_found_until_table_is_active() {
    let mut account = Account::new(1);
    let get_request = GetItem { key: build_item("a", 0, "").key };
    account.send_request(CreateTable).unwrap();
    assert_eq!(get_error_kind(account.send_request(get_request.clone())), ApiErrorKind::NotFound);
    account.advance_time(seconds(8));
    account.send_request(CreateTable).unwrap();
    assert_eq!(account.send_request(get_request), Ok(None));
}

#[test]
fn enforces_write_conditions_and_accepts_retried_write() {
    let account = &mut TestService::new(build_fargate_fields()).account;
    let mut put_item = |version, condition| {
        account.send_request(PutItem { item: build_item("a", version, "{}"), condition }).is_ok()
    };
    assert!(!put_item(1, WriteCondition::Version(VersionToken(9))));
    assert!(
        put_item(1, WriteCondition::Absent)
            && put_item(1, WriteCondition::Absent)
            && !put_item(2, WriteCondition::Absent)
    );
    assert!(
        put_item(2, WriteCondition::Version(VersionToken(1)))
            && !put_item(3, WriteCondition::Version(VersionToken(1)))
    );
    let mut delete_item = |version| {
        account
            .send_request(DeleteItem {
                key: build_item("a", 0, "").key,
                version: VersionToken(version),
            })
            .is_ok()
    };
    assert!(!delete_item(1) && delete_item(2) && delete_item(2));
}

#[test]
fn limits_items_to_400_kib_and_pages_to_1_mib() {
    let account = &mut TestService::new(build_fargate_fields()).account;
    let mut put_item = |id, kib: usize| {
        account.send_request(PutItem {
            item: build_item(id, 1, &"x".repeat(kib * 1024)),
            condition: WriteCondition::Unconditional,
        })
    };
    assert_eq!(get_error_kind(put_item("a#0", 400)), ApiErrorKind::Invalid);
    ["a#1", "a#2", "a#3", "a#4", "b#1"].into_iter().for_each(|id| put_item(id, 399).unwrap());
    let query = Query { cluster: "prod".into(), prefix: "a#".into(), page_token: None };
    let first_page = account.send_request(query.clone()).unwrap();
    let second_page =
        account.send_request(query.with_page_token(first_page.next_token.unwrap())).unwrap();
    assert_eq!(
        (first_page.items.len(), second_page.items.len(), second_page.next_token),
        (3, 1, None)
    );
}

#[test]
fn throttles_fails_and_deduplicates_sns_messages() {
    let mut account = Account::new(1);
    let topics = vec!["plain".to_owned(), "ordered.fifo".to_owned()];
    account.provision_resources(
        &[],
        &AccountSpec { topic_arns: topics.clone(), ..AccountSpec::default() },
    );
    account.set_rate(Limit::Publish, 9.0, 1.0);
    let build_batch = |topic: &str| {
        let build_message =
            |id: &str| SnsMessage { id: id.into(), group: "web".into(), body: "{}".into() };
        PublishBatch { topic: topic.into(), messages: vec![build_message("a"), build_message("b")] }
    };
    for topic in &topics {
        account.inject_fault(InjectedFault::FailedEntry.to_rule().with_max_count(1));
        let failed_entries = account.send_request(build_batch(topic)).unwrap();
        assert_eq!(
            (failed_entries.len(), failed_entries[0].id.as_str(), failed_entries[0].is_retryable),
            (1, "a", true)
        );
        assert_eq!(account.send_request(build_batch(topic)), Ok(vec![]));
    }
    assert_eq!(
        (
            account.list_published_messages("plain").len(),
            account.list_published_messages("ordered.fifo").len()
        ),
        (3, 2)
    );
    assert_eq!(get_error_kind(account.send_request(build_batch("plain"))), ApiErrorKind::Throttled);
}

#[test]
fn returns_throttled_calls_from_cloudtrail_newest_first() {
    let mut account = Account::new(1);
    account.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::ListClusters));
    (0..60).for_each(|_| drop(account.send_request(ListClusters { page_token: None })));
    account.record_throttle(ApiOperation::RunTask, "other-user");
    let lookup_request =
        LookupEvents { source: "ecs.amazonaws.com".into(), since: account.now(), page_token: None };
    let first_page = account.send_request(lookup_request.clone()).unwrap();
    assert_eq!(
        (first_page.items[0].caller.as_str(), first_page.items[1].action.as_str()),
        ("other-user", "ListClusters")
    );
    assert_eq!(
        account
            .send_request(lookup_request.with_page_token(first_page.next_token.unwrap()))
            .unwrap()
            .items
            .len(),
        11
    );
    assert_eq!(get_error_kind(account.send_request(lookup_request)), ApiErrorKind::Throttled);
}

#[test]
fn fires_alarm_while_alarm_image_serves() {
    let mut service = TestService::new(build_fargate_fields());
    let list_firing_states = |service: &mut TestService| {
        let alarms = service
            .account
            .send_request(DescribeAlarms { names: vec!["web-5xx".into(), "other".into()] });
        alarms.unwrap().iter().map(|alarm| alarm.is_firing).collect::<Vec<_>>()
    };
    service.start_tasks(1);
    assert_eq!(list_firing_states(&mut service), [false]);
    service.register_image("app:alarm");
    let task = service.start_tasks(1).remove(0);
    assert_eq!(list_firing_states(&mut service), [true]);
    service.stop_task(&task);
    assert_eq!(list_firing_states(&mut service), [false]);
}

#[test]
fn logs_container_start_and_crash_and_requires_log_group() {
    let mut service = TestService::new(build_fargate_fields());
    service.register_image("app:crash");
    let task = service.start_tasks(2).remove(0);
    let tail_request =
        GetLogEvents { group: "/ecs/web".into(), stream: format!("ecs/app/{}", task.id), count: 1 };
    assert_eq!(
        service.account.send_request(tail_request).unwrap()[0].message,
        "error: simulated crash"
    );
    let streams = StreamFilter::Prefix("ecs/app/".into());
    let request =
        FilterLogEvents { group: "/ecs/web".into(), streams, since: Time::EPOCH, page_token: None };
    assert_eq!(service.account.send_request(request).unwrap().items.len(), 4);

    service.account.delete_log_group("/ecs/web");
    assert_eq!(service.start_tasks(1)[0].stop.as_ref().unwrap().cause, StopCause::CannotStart);
}

#[test]
fn finds_every_ecr_image_except_missing_or_deleted() {
    let mut account = Account::new(1);
    account.delete_image("123456789012.dkr.ecr.us-east-1.amazonaws.com/app:old");
    let mut has_image = |tag: &str| {
        let name = format!("123456789012.dkr.ecr.us-east-1.amazonaws.com/app:{tag}");
        account
            .send_request(DescribeImages { image: crate::model::EcrImage::parse(&name).unwrap() })
            .is_ok()
    };
    assert_eq!(
        [has_image("v1"), has_image("nopull"), has_image("missing"), has_image("old")],
        [true, true, false, false]
    );
}
