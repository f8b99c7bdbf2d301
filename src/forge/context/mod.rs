//! What the agent is told about the job's request, issue or failed run.

/// What a forge knows about the job.
pub trait Source {}
