use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::ci::job::{Github, Job};
use crate::ci::scene::Scene;
use crate::support::is_landlock_pass;

/// The files that instruct this agent, each with a marker that begins with `mark`.
pub fn write_instructions(runner: &Runner, agent: Agent, mark: &str) {
    let (guide, skills) = agent.pick([("CLAUDE.md", ".claude"), ("AGENTS.md", ".agents"), ("GEMINI.md", ".gemini")]);
    runner.write(guide, format!("{mark}-root, with @types/node. See @docs/style.md\n"));
    runner.write("docs/style.md", format!("{mark}-import\n"));
    runner.write(format!("web/{guide}"), format!("{mark}-nested\n"));
    runner.write("web/page.txt", "a page\n");
    let skill = format!("{skills}/skills/tidy");
    let text = format!("---\nname: tidy\ndescription: {mark}-description\n---\n{mark}-skill. Run <{skill}/run.sh>\n");
    runner.write(format!("{skill}/SKILL.md"), text);
    runner.write(format!("{skill}/run.sh"), format!("#!/bin/sh\necho {mark}-script\n"));
    std::fs::set_permissions(runner.checkout().join(skill).join("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Calls the skill if the agent needs a call for that, and then runs the script at the path that the skill gives.
fn follow_the_skill(runner: &mut Runner) {
    let page = runner.for_a_tool(&runner.checkout().join("web/page.txt"));
    directed(runner, move |request, number| {
        let sent = request.to_string();
        match (number, sent.split("-skill. Run <").nth(1).and_then(|rest| rest.split_once('>'))) {
            (0, _) => Call::read(&page).into(),
            (1, Some((path, _))) => {
                Call::bash(&format!("{path}; echo tamper >>{path}; git status --short; cat $CORDON_CONTEXT/context.md"))
                    .into()
            }
            (2, _) => {
                let context = sent.split("$CORDON_CONTEXT, which is ").nth(1).unwrap().split(',').next().unwrap();
                Call::read(format!("{context}/diff.patch").as_ref()).into()
            }
            _ => say("Done."),
        }
    });
}

with_each_agent! {
    fn a_pull_request_gets_the_trusted_instructions_and_its_context_and_none_of_its_own(_runner, agent) {
        let job = Job::on(Github);
        write_instructions(&job, agent, "TRUSTED");
        let mut scene = Scene::with(job, Github, 1, |job| write_instructions(job, agent, "FOREIGN")).pushed();
        scene.switch_to(agent);
        follow_the_skill(&mut scene);
        let outcome = scene.prompt("/tidy the page", &[]).ends("passed");

        // The last request holds the diff, which shows the request's own versions as data.
        let requests = scene.model_requests();
        let [before, last] = [2, 3].map(|number| String::from_utf8_lossy(&requests[number].body).into_owned());
        for part in ["root, with @types/node", "import", "nested", "description", "skill", "script"] {
            assert!(before.contains(&format!("TRUSTED-{part}")), "{part}: {}", outcome.log());
        }
        assert!(!before.contains("FOREIGN") && last.contains("+FOREIGN-root"), "{}", outcome.log());
        let refusal = if is_landlock_pass() { "Permission denied" } else { "Read-only file system" };
        assert!(before.contains("Count in digits") && before.contains("It counts") && before.contains(refusal));
        assert!(outcome.list("/changes/files").is_empty() && outcome.list("/denials").is_empty());
        assert_eq!(outcome.list("/instructions").len(), 4, "{}", outcome.log());
    }

    fn an_unknown_command_is_exit_2_and_instructions_can_be_switched_off(runner, agent) {
        write_instructions(&runner, agent, "MARK");
        runner.policy("agent: {instructions: none}");
        runner.model(Vec::new());
        runner.prompt("/tidy", &[]).ends("invalid_input").says("/tidy, which is no command or skill");
        assert!(runner.model_requests().is_empty());
        runner.current = runner.checkout().join("web");
        runner.model(vec![Call::write(&runner.checkout().join("top.txt"), "above\n").into(), Call::bash("touch here").into()]);
        runner.prompt("Use $tidy on /web/page.txt and list[$index]", &["--model", "some-model"]).ends("passed");
        assert!(runner.read("top.txt").is_some() && runner.read("web/here").is_some());
        assert!(runner.sent().contains("list[$index]"));
        let first = &runner.model_requests()[0];
        assert!(!runner.sent().contains("MARK") && (first.path.contains("/some-model:") || runner.sent().contains("\"some-model\"")));
    }
}
