# Defines the job `cordon-publish`, which publishes the patch of the job `cordon` and sends its deferred actions.
# Limit the variable CORDON_GITLAB_TOKEN to the environment `cordon-publish`, so that only this job gets it.
spec:
  inputs:
    title:
      description: The merge request's title and the commit's message.
      default: Apply the changes of a Cordon run
    base:
      description: The branch to propose the changes to. The default is that of the job's merge request, or else the job's own.
      default: ""
    policy:
      description: The policy file. The default is cordon.yml or cordon.yaml.
      default: ""
    prompt-file:
      description: The run's prompt file, which the patch may not change.
      default: ""
    push:
      description: Whether to commit to the branch of the job's own merge request, and open no other.
      type: boolean
      default: false
    grant:
      description: The run's input of the same name.
      default: ""
    allow-outsiders:
      description: The run's input of the same name.
      type: boolean
      default: false
    binary:
      description: A built cordon. The default is the one on the image's PATH.
      default: cordon
    stage:
      description: The job's stage.
      default: deploy
    job:
      description: The job's name. Give another to include this file twice.
      default: cordon-publish
    needs:
      description: The name of the job whose report is published.
      default: cordon
---
"$[[ inputs.job ]]":
  stage: $[[ inputs.stage ]]
  # Not on a push or a merge request: the published branch would start another run, without end.
  rules:
    - if: $CI_PIPELINE_SOURCE =~ /^(schedule|web|api|trigger)$/
  needs: ["$[[ inputs.needs ]]"]
  environment:
    name: cordon-publish
    action: access
  variables:
    CORDON_INPUT_TITLE: "$[[ inputs.title ]]"
    CORDON_INPUT_BASE: "$[[ inputs.base ]]"
    CORDON_INPUT_POLICY: "$[[ inputs.policy ]]"
    CORDON_INPUT_PROMPT_FILE: "$[[ inputs.prompt-file ]]"
    CORDON_INPUT_PUSH: "push=$[[ inputs.push ]]"
    CORDON_INPUT_GRANT: "$[[ inputs.grant ]]"
    CORDON_INPUT_ALLOW_OUTSIDERS: "allow-outsiders=$[[ inputs.allow-outsiders ]]"
    CORDON_INPUT_BINARY: "$[[ inputs.binary ]]"
  script:
    - |
      set -- "--title=$CORDON_INPUT_TITLE"
      [ -z "$CORDON_INPUT_BASE" ] || set -- "$@" "--base=$CORDON_INPUT_BASE"
      [ -z "$CORDON_INPUT_POLICY" ] || set -- "$@" "--policy=$CORDON_INPUT_POLICY"
      [ -z "$CORDON_INPUT_PROMPT_FILE" ] || set -- "$@" "--prompt-file=$CORDON_INPUT_PROMPT_FILE"
      [ "$CORDON_INPUT_PUSH" != push=true ] || set -- "$@" --push
      [ -z "$CORDON_INPUT_GRANT" ] || set -- "$@" "--grant=$CORDON_INPUT_GRANT"
      [ "$CORDON_INPUT_ALLOW_OUTSIDERS" != allow-outsiders=true ] || set -- "$@" --allow-outsiders
      "$CORDON_INPUT_BINARY" publish "$@" cordon-report
