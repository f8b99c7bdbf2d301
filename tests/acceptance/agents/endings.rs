use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::gateway::site::{Site, answer};

fn in_background(command: &str) -> Turn {
    Call::new("Bash", json!({ "command": command, "run_in_background": true })).into()
}

/// Never the same call twice, which an agent would take for a loop.
fn endless(runner: &mut Runner) {
    directed(runner, |_, number| Call::bash(&format!("touch file-{number}")).into());
}

with_each_agent! {
    fn an_overloaded_api_is_ridden_out_and_named(runner, _) {
        let requests = AtomicUsize::new(0);
        directed(&mut runner, move |_, _| if requests.fetch_add(1, Ordering::SeqCst) == 0 { Turn::Status(503) } else { say("Done.") });
        let outcome = runner.prompt("Work.", &[]).ends("passed").says("was tried again");
        assert_eq!(outcome.events("model_retry").len(), 1, "{}", outcome.log());
    }

    fn the_limits_on_turns_and_tokens_end_a_run_that_never_would(runner, _) {
        for (limit, key, requests) in [("max_turns: 2", "limits.max_turns", 2), ("tokens: 40", "limits.tokens", 3)] {
            runner.policy(&format!("limits: {{{limit}}}"));
            endless(&mut runner);
            let outcome = runner.prompt("Work.", &[]).ends("limit_reached").says(key);
            assert_eq!(runner.model_requests().len(), requests, "{}", outcome.log());
            assert!(runner.read("file-0").is_none() && outcome.report["usage"]["input_tokens"] == 10 * requests);
        }
    }

    fn work_in_the_background_is_waited_for(runner, _) {
        // It can finish only once the agent has answered, been asked about it, and answered again.
        let is_open = Arc::new(AtomicBool::new(false));
        let opened = Arc::clone(&is_open);
        let site = Site::new(move |_| answer(if is_open.load(Ordering::SeqCst) { 200 } else { 503 }, &[], ""));
        let port = site.address.port();
        runner.policy(&format!("network: {{services: ['localhost:{port}']}}"));
        let work = format!("echo half >a; until curl -fso /dev/null -m 5 localhost:{port}; do sleep 0.1; done; sleep 1; echo done >b");
        directed(&mut runner, move |_, number| match number {
            0 => in_background(&work),
            1 => say("It has started."),
            2 => {
                opened.store(true, Ordering::SeqCst);
                say("I will wait.")
            }
            _ => say("It has finished."),
        });
        let outcome = runner.prompt("Work.", &[]).ends("passed");
        assert_eq!((runner.read("b").unwrap().as_str(), &outcome.report["agent"]["answer"]), ("done\n", &json!("It has finished.")));
        assert!(runner.sent().contains("still running in the background"));
    }

    fn work_that_outlasts_the_wait_is_named_and_nothing_is_applied(runner, _) {
        runner.policy("limits: {background_wait: 2s}");
        let script = vec![in_background("echo half >a; sleep 600"), say("It has started."), say("I will wait.")];
        let outcome = runner.play(script).ends("limit_reached");
        assert!(outcome.report["reason"].as_str().unwrap().contains("sleep 600") && runner.read("a").is_none(), "{}", outcome.log());
    }
}
