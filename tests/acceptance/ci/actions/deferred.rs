//! `--defer-actions`, and `cordon publish` with a report that it does not believe.

use serde_json::json;

use super::pushing::move_topic;
use super::{ask, edit_report, line_comments, one_of_each, publish, request, sent, statuses};
use crate::ci::forge::{Fault, TOKEN};
use crate::ci::job::{BOTH, Github};

#[test]
fn publish_checks_deferred_actions_again_and_sends_them_once() {
    for platform in BOTH {
        let mut job = request(platform, "actions: {labels: {allow: [bug]}}");
        let grants = ["--grant", "review,comment,issue"];
        let outcome = ask(&mut job, one_of_each(), &[&grants[..], &["--defer-actions"]].concat()).ends("passed");
        assert_eq!(statuses(&outcome), ["deferred"; 5]);
        publish(&job, &[]).exits(2).says("`review` is not granted").says("the same policy, --grant and event");

        let second_comment = json!({ "kind": "comment", "body": "Again.", "status": "deferred" });
        for (pointer, value, code, cause) in [
            ("/actions/3/labels", json!(["approved"]), 2, "`approved` is not allowed"),
            ("/actions/0/line", json!(20), 2, "is not on the diff"),
            ("/actions/0/kind", json!("approve"), 2, "could not read"),
            ("/actions/4", second_comment, 2, "actions.comment.max is 1"),
            ("/origin/thread", json!(8), 2, "not for this job's #7"),
            ("/origin/reviewed/head", json!("--upload-pack=false"), 2, "a reviewed commit that is none"),
            ("/actions/4/title", json!(TOKEN), 5, "is in an action"),
        ] {
            edit_report(&job, &outcome.report, |report| *report.pointer_mut(pointer).unwrap() = value);
            assert!(!publish(&job, &grants).exits(code).says(cause).log().contains(TOKEN));
        }
        assert_eq!(sent(&job), [0; 4]);

        // The forge's long rate limit stops the rest too, and the retry goes on from there.
        edit_report(&job, &outcome.report, |_| ());
        job.forge.fail(if platform == Github { "POST /comments" } else { "POST /notes" }, Fault::Limit(429, "3600"));
        publish(&job, &grants).exits(7).says("3 of 5 actions failed").says("rate-limited");
        assert_eq!(sent(&job), [2, 0, 0, 0]);
        for _ in 0..2 {
            publish(&job, &grants).exits(0);
            assert_eq!(sent(&job), [2, 1, 1, 1]);
        }

        // A stranger's copy of the marker stops nothing.
        let copied = job.forge.state().comments.remove(0);
        job.forge.state().add_comment("stranger", &copied["body"]);
        publish(&job, &grants).exits(0);
        assert_eq!(sent(&job), [2, 2, 1, 1]);

        // A later workflow knows only the request's newest commit, and the review stays on the one that was read.
        if platform == Github {
            let reviewed = job.forge.state().writes.reviews.remove(0)["commit_id"].clone();
            let (tip, file) = (move_topic(&job), job.path("temp/event.json"));
            job.write(&file, job.read(&file).unwrap().replace(reviewed.as_str().unwrap(), &tip));
            publish(&job, &grants).exits(0);
            assert!(line_comments(&job).len() == 2 && job.forge.state().writes.reviews[0]["commit_id"] == reviewed);
        }
    }
}
