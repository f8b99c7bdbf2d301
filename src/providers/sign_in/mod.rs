//! The ways to sign a request to a model API.

pub mod static_key;
