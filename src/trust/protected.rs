//! The paths that an agent may not change.

/// Whatever a later step, a later run or a developer's tools would obey unasked. Each counts at any
/// depth and in any case, with everything below it.
pub const PROTECTED: [&str; 34] = [
    // CI definitions
    ".github/workflows",
    ".github/actions",
    "action.yml",
    "action.yaml",
    "*.gitlab-ci.yml",
    "*.gitlab-ci.yaml",
    ".gitlab/ci",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".buildkite",
    ".circleci",
    ".drone.yml",
    ".travis.yml",
    ".woodpecker*",
    "azure-pipelines.y*ml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    // The policy, and the agent's own settings and instructions
    "cordon.yml",
    "cordon.yaml",
    ".claude",
    ".mcp.json",
    "CLAUDE.md",
    "CLAUDE.local.md",
    // Hooks
    ".githooks",
    ".git-hooks",
    ".husky",
    ".lefthook*",
    "lefthook*.y*ml",
    ".pre-commit-config.y*ml",
    // What git and the shell act on
    ".gitattributes",
    ".gitconfig",
    ".gitmodules",
    ".lfsconfig",
    ".envrc",
];
