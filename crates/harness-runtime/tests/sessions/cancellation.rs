//! Tests cancellation before a turn, and during the wait for a session lease.

use std::assert_matches;
use std::thread;
use std::time::Duration;

use harness_core::StopReason;
use harness_runtime::{Error, Runtime};
use harness_session::{ExclusiveWriter, TurnTarget};
use harness_testkit::Step;

use crate::support::{TestProject, create_prompt};

#[test]
fn cancellation_ends_the_wait_for_the_session_lease() {
    let project = TestProject::new([Step::from_text("answer")]);
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    session.run_turn(create_prompt()).unwrap();
    let stored_session = project.settings.store.get_session(session.get_id());
    let _lease = ExclusiveWriter::acquire_lease(&stored_session, "bob", None).unwrap();
    let controller = session.get_controller();

    let waiting_turn = thread::spawn(move || session.run_turn(create_prompt()));
    thread::sleep(Duration::from_millis(200));
    assert!(!waiting_turn.is_finished());
    controller.cancel_turn();

    // A wait that ignored the cancellation would time out with `Error::Busy`.
    assert_matches!(
        waiting_turn.join().unwrap(),
        Err(Error::Store(harness_session::Error::Cancelled))
    );
}

#[test]
fn cancellation_before_a_turn_interrupts_only_that_turn() {
    let project = TestProject::new([Step::from_text("answer")]);
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    session.get_controller().cancel_turn();
    let first_report = session.run_turn(create_prompt()).unwrap();
    assert_eq!(first_report.stop_reason, StopReason::Interrupted);
    assert_eq!(session.run_turn(create_prompt()).unwrap().answer, "answer");
}
