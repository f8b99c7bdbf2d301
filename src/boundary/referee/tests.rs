use super::*;
use crate::base::event::{Refusal, RefusalKind, Request, Route, ToolOutcome};

const NOW: Duration = Duration::ZERO;

fn request(host: &str, refusal: Option<bool>) -> Event {
    let refusal =
        refusal.map(|ignored| Refusal { kind: RefusalKind::Host, reason: "not allowed".into(), fix: None, ignored });
    let (method, path) = ("GET".into(), "/".into());
    Event::Request(Request { route: Route::Http, host: host.into(), port: 443, method, path, refusal })
}

fn refused(host: &str) -> Event {
    request(host, Some(false))
}

fn call(during: &[Event], outcome: ToolOutcome) -> Vec<Event> {
    let started = Event::ToolStarted { id: "id".into(), tool: "Bash".into(), input: "make".into() };
    let finished = Event::ToolFinished { id: "id".into(), outcome, output: "".into() };
    [&[started], during, &[finished]].concat()
}

fn rejected() -> Vec<Event> {
    call(&[], ToolOutcome::Rejected { by: "rule".into() })
}

fn allowed() -> Vec<Event> {
    call(&[], ToolOutcome::Succeeded)
}

fn result(success: bool, provisional: bool) -> Event {
    Event::AgentResult(AgentResult { success, provisional, ..AgentResult::default() })
}

/// The referee after these events, and how many denials it named.
fn after(subject: Subject, events: &[Vec<Event>]) -> (Referee, usize) {
    let mut referee = Referee::new(&Policy::default(), subject);
    referee.observe(&Event::Launched, NOW);
    let denials = events.concat().iter().filter_map(|event| referee.observe(event, NOW)).count();
    (referee, denials)
}

fn verdict(referee: &Referee) -> Verdict {
    referee.outcome().map_or_else(|failure| failure.verdict, |()| Verdict::Passed)
}

#[test]
fn a_reached_limit_latches_though_an_allowed_call_follows() {
    let (referee, _) = after(Subject::Agent, &[rejected(), rejected(), rejected(), allowed()]);
    assert!(referee.must_stop());
    assert_eq!(verdict(&referee), Verdict::DenialLimit);
}

#[test]
fn any_other_finished_call_ends_the_streak() {
    let failed = call(&[], ToolOutcome::Failed);
    let (referee, denials) = after(Subject::Agent, &[rejected(), rejected(), failed, rejected(), rejected()]);
    assert_eq!((referee.must_stop(), denials), (false, 4));
}

#[test]
fn many_refusals_in_one_call_are_one_denial() {
    let during = [refused("a"), refused("b"), refused("c")];
    assert_eq!(after(Subject::Agent, &[call(&during, ToolOutcome::Failed)]).1, 1);
}

#[test]
fn a_repeated_refusal_counts_only_if_the_call_failed() {
    let thrice = |outcome| vec![call(&[refused("telemetry")], outcome); 3];
    assert_eq!(after(Subject::Agent, &thrice(ToolOutcome::Succeeded)).1, 1);
    assert_eq!(verdict(&after(Subject::Agent, &thrice(ToolOutcome::Failed)).0), Verdict::DenialLimit);
}

#[test]
fn a_new_refusal_between_calls_adds_to_the_total_only() {
    let between = |count: usize| vec![(0..count).map(|n| refused(&format!("host{n}"))).collect()];
    assert!(!after(Subject::Agent, &between(19)).0.must_stop());
    assert!(after(Subject::Agent, &between(20)).0.must_stop());
    assert_eq!(after(Subject::Agent, &[vec![refused("same"); 5]]).1, 1);
}

#[test]
fn for_a_command_every_refusal_counts_and_an_allowed_request_ends_the_streak() {
    let events = vec![refused("a"), refused("a"), request("b", None), refused("a"), refused("a")];
    assert!(!after(Subject::Command, std::slice::from_ref(&events)).0.must_stop());
    assert!(after(Subject::Command, &[events, vec![request("ignored", Some(true)), refused("a")]]).0.must_stop());
}

#[test]
fn ignored_hosts_and_unresolved_names_never_count() {
    let unresolved = Event::Unresolved { name: "a".into(), ignored: false };
    assert_eq!(after(Subject::Command, &[vec![request("a", Some(true)); 30], vec![unresolved; 30]]).1, 0);
}

#[test]
fn on_blocked_fail_ends_the_run_at_a_refusal_or_an_unresolved_name() {
    let mut policy = Policy::default();
    policy.network.on_blocked = OnBlocked::Fail;
    let stops = |event: Event| {
        let mut referee = Referee::new(&policy, Subject::Agent);
        referee.observe(&event, NOW);
        referee.must_stop()
    };
    assert!(stops(refused("a")) && stops(Event::Unresolved { name: "a".into(), ignored: false }));
    assert!(!stops(request("a", Some(true))) && !stops(Event::Unresolved { name: "a".into(), ignored: true }));
}

#[test]
fn a_leak_outranks_a_broken_boundary_which_outranks_the_first_stop() {
    let cancelled = vec![Event::Failed(Failure::cancelled(15, "signal"))];
    let broken = vec![Event::Failed(Failure::boundary("broken"))];
    let place = Place::Request { host: "a".into() };
    let leak = vec![Event::Sighting(Sighting { decoy: true, label: "x".into(), place })];
    let events = [vec![Event::AgentExited { code: 1 }], cancelled, rejected(), rejected(), rejected(), broken, leak];
    let verdicts = [1, 2, 5, 6, 7].map(|count| verdict(&after(Subject::Agent, &events[..count]).0));
    use Verdict::*;
    assert_eq!(verdicts, [AgentFailed, Cancelled, Cancelled, BoundaryFailed, Leak]);
}

#[test]
fn nothing_passes_until_success_is_reported() {
    let exit = |code| Event::AgentExited { code };
    let verdict_of = |events: Vec<Event>| verdict(&after(Subject::Agent, &[events]).0);
    assert_eq!(verdict_of(vec![]), Verdict::BoundaryFailed);
    assert_eq!(verdict_of(vec![exit(0)]), Verdict::AgentFailed);
    assert_eq!(verdict_of(vec![result(false, false), exit(0)]), Verdict::AgentFailed);
    assert_eq!(verdict_of(vec![result(true, false), exit(1)]), Verdict::AgentFailed);
    assert_eq!(verdict_of(vec![result(true, false), exit(0)]), Verdict::Passed);
}

#[test]
fn a_lingering_agent_is_ended_with_its_result_kept() {
    let (mut referee, _) = after(Subject::Agent, &[vec![result(true, false)]]);
    referee.tick(GRACE / 2);
    assert!(!referee.must_stop());
    referee.tick(GRACE);
    assert!(referee.must_stop());
    assert_eq!(verdict(&referee), Verdict::Passed);
}

#[test]
fn an_agent_with_work_after_a_result_gets_the_whole_time_limit() {
    for events in [vec![vec![result(true, true)]], vec![vec![result(true, false)], allowed()]] {
        let (mut referee, _) = after(Subject::Agent, &events);
        referee.tick(GRACE * 10);
        assert!(!referee.must_stop());
        referee.tick(Policy::default().limits.timeout);
        assert_eq!(verdict(&referee), Verdict::LimitReached);
    }
}
