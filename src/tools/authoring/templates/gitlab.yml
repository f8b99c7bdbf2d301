include:
  - project: {project}
    ref: "{revision}"
    file: workflows/gitlab/cordon.yml
    inputs:
      prompt: {prompt}

# The job runs when someone starts a pipeline by hand.
cordon:
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
