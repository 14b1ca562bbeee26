use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::fixture::*;
use crate::executor::Context;

fn create_simulation(seed: u64) -> Simulation {
    let mut account = Account::new(seed);
    account.add_table();
    Simulation::new(account)
}

fn build_put_item(id: u64) -> PutItem {
    PutItem { item: build_item(&id.to_string(), id, "{}"), condition: WriteCondition::Absent }
}

async fn write_three_items(cx: Context) {
    for id in 1..=3 {
        cx.send_with_retry(build_put_item(id)).await.unwrap();
    }
}

#[test]
fn produces_identical_run_for_same_seed() {
    let run_with_seed = |seed| {
        let mut simulation = create_simulation(seed);
        simulation.account.inject_fault(InjectedFault::ServerError.with_probability(0.3));
        simulation.record_calls();
        simulation.run_process(write_three_items).unwrap();
        simulation
            .get_recorded_calls()
            .iter()
            .map(|call| (call.timestamp, call.response.is_ok()))
            .collect::<Vec<_>>()
    };
    assert_eq!(run_with_seed(1), run_with_seed(1));
    assert_ne!(run_with_seed(1), run_with_seed(2));
}

#[test]
fn applies_call_with_lost_reply_but_not_lost_request() {
    for (fault, expected_item_count) in
        [(InjectedFault::LostRequest, 0), (InjectedFault::LostReply, 1)]
    {
        let mut simulation = create_simulation(1);
        let started_at = simulation.now();
        simulation.account.inject_fault(fault.to_rule());
        let result =
            simulation.run_process(async |cx| cx.send_once(build_put_item(1)).await).unwrap();
        assert_eq!(
            (get_error_kind(result), simulation.now() - started_at),
            (ApiErrorKind::Unavailable, seconds(10))
        );
        assert_eq!(simulation.account.iter_items().count(), expected_item_count);
    }
}

#[test]
fn delivers_late_request_after_sender_is_killed() {
    let mut simulation = create_simulation(1);
    simulation.account.inject_fault(InjectedFault::LateRequest.to_rule());
    let process = simulation.start_process(write_three_items);
    simulation.run_for(Duration::from_millis(500));
    simulation.kill_process(process.pid);
    assert_eq!(
        (simulation.wait_for_exit(&process), simulation.account.iter_items().count()),
        (None, 0)
    );
    assert!(
        simulation
            .run_until(seconds(10), |simulation| simulation.account.iter_items().count() == 1)
    );
}

#[test]
fn crashes_process_before_or_after_selected_call() {
    let unreached_crash_point = CrashPoint::before_call(1).with_operation(ApiOperation::RunTask);
    for (crash_point, expected_item_count) in [
        (CrashPoint::before_call(2), 1),
        (CrashPoint::after_call(2), 2),
        (unreached_crash_point, 3),
    ] {
        let mut simulation = create_simulation(1);
        let process = simulation.start_process(write_three_items);
        simulation.set_crash_point(process.pid, crash_point);
        assert_eq!(simulation.wait_for_exit(&process).is_some(), expected_item_count == 3);
        simulation.run_for(seconds(10));
        assert_eq!(simulation.account.iter_items().count(), expected_item_count);
    }
}

#[test]
fn delivers_response_when_paused_process_resumes() {
    let mut simulation = create_simulation(1);
    let process = simulation
        .start_process(async |cx| cx.send_with_retry(build_put_item(1)).await.map(|()| cx.now()));
    simulation.run_step(Time::NEVER);
    let resumes_at = simulation.now() + seconds(60);
    simulation.pause_process(process.pid, seconds(60));
    assert_eq!(simulation.wait_for_exit(&process), Some(Ok(resumes_at)));
}

#[test]
fn offsets_skewed_clock_without_changing_its_rate() {
    let mut simulation = create_simulation(1);
    let started_at = simulation.now();
    let process = simulation.start_process_with_options(
        ProcessOptions { clock_skew_seconds: -100, ..ProcessOptions::default() },
        async |cx| {
            cx.sleep(seconds(30)).await;
            cx.now()
        },
    );
    assert_eq!(
        (simulation.wait_for_exit(&process), simulation.now()),
        (Some(started_at - seconds(70)), started_at + seconds(30))
    );
}

#[test]
fn stores_or_streams_events_of_interrupted_process() {
    let command = async |cx: Context| {
        cx.wait_for_interrupt().await;
        cx.emit_note(None, "bye");
    };
    let mut simulation = create_simulation(1);
    let (buffering_process, streaming_process) =
        (simulation.start_process(command), simulation.start_process(command));
    simulation.run_for(seconds(5));
    simulation.interrupt_process(buffering_process.pid);
    assert_eq!(simulation.wait_for_exit(&buffering_process), Some(()));
    assert_eq!(
        simulation.get_events(buffering_process.pid),
        [(simulation.now(), Event::Note { service: None, text: "bye".into() })]
    );

    let event_count = Rc::new(Cell::new(0));
    let counter = event_count.clone();
    simulation.stream_events(move |_, _, _| counter.set(counter.get() + 1));
    simulation.interrupt_process(streaming_process.pid);
    simulation.wait_for_exit(&streaming_process);
    assert_eq!((event_count.get(), simulation.get_events(streaming_process.pid)), (1, &[][..]));
}
