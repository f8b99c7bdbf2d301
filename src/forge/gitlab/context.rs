//! What GitLab knows about the job.

impl crate::forge::context::Source for super::Gitlab {}
