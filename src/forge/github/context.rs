//! What GitHub knows about the job.

impl crate::forge::context::Source for super::Github {}
